//! Each stage has seeds of its own. Any change moves the packets, and so which of them are lost;
//! on the seeds that chose it, one that does nothing can look like a gain.

/// About the runs of a whole search, for each seed of its first stage.
const RUNS_PER_SEED: f64 = 60.0;
const MAX_SEARCH_SEEDS: u64 = 4;
/// A comparison that its usual seeds leave open gets so many times as many.
const EXTENSION: u64 = 3;
/// Keeps the stages' seeds apart, however many each has.
const SEEDS_PER_STAGE: u64 = 1_000;

pub(super) struct Seeds {
    pub searching: Vec<u64>,
    pub pruning: FreshSeeds,
    pub confirming: FreshSeeds,
}

#[derive(Clone)]
pub(super) struct FreshSeeds {
    pub usual: Vec<u64>,
    /// It begins with the usual ones.
    pub extended: Vec<u64>,
}

impl Seeds {
    /// How many the first stage gets, if the budget holds so many runs.
    pub fn count_for(runs: f64) -> u64 {
        MAX_SEARCH_SEEDS.min((runs / RUNS_PER_SEED) as u64)
    }

    pub fn new(first: u64, count: u64) -> Self {
        let count = count.clamp(1, MAX_SEARCH_SEEDS);
        let of_stage = |stage: u64, count: u64| {
            Vec::from_iter((0..count).map(|it| first.wrapping_add(stage * SEEDS_PER_STAGE + it)))
        };
        let fresh = |stage| FreshSeeds {
            usual: of_stage(stage, 2 * count + 1),
            extended: of_stage(stage, EXTENSION * (2 * count + 1)),
        };
        Self {
            searching: of_stage(0, count),
            pruning: fresh(1),
            confirming: fresh(2),
        }
    }
}
