//! The loss that a path has without a queue: its rate, and the length of its bursts.

/// The memories of the two averages, in packets. The short one notices that loss has begun, and the
/// long one remembers loss that is rare.
const MEMORIES: [f64; 2] = [1_000.0, 30_000.0];
/// The rest of a longer burst is an outage, which says little of the time after it.
const LONGEST_BURST: u32 = 24;
/// Until it has seen a few bursts, it assumes that they are long: as if it had seen one of this length.
const ASSUMED_BURST: f64 = 6.0;
/// The chance that more packets are lost than [`RandomLoss::most_of`] says.
const RISK: f64 = 0.001;
/// With more expected bursts than this, the chance of none would underflow.
const MAX_EXPECTED_BURSTS: f64 = 500.0;

/// Counts in which older packets weigh exponentially less.
#[derive(Debug, Default, Clone, Copy)]
struct Average {
    packets: f64,
    lost: f64,
    bursts: f64,
}

#[derive(Debug, Default)]
pub struct RandomLoss {
    averages: [Average; 2],
    /// The last lost packet, and the length of its burst so far.
    burst: Option<(u32, u32)>,
    /// The arrivals since the last gap of any kind.
    without_loss: f64,
}

impl RandomLoss {
    pub fn on_arrival(&mut self, had_queue: bool) {
        self.without_loss += 1.0;
        // A queue can hide no random loss where there is no loss at all. Otherwise an estimate that
        // is too high would stay for as long as the queue does.
        if !had_queue || self.without_loss > MEMORIES[0] {
            self.count_packet();
        }
    }

    fn count_packet(&mut self) {
        for (average, memory) in self.averages.iter_mut().zip(MEMORIES) {
            let kept = 1.0 - memory.recip();
            average.packets = average.packets * kept + 1.0;
            average.lost *= kept;
            average.bursts *= kept;
        }
    }

    /// A gap is declared a loss only later, by when a whole block may have arrived.
    pub fn on_gap(&mut self) {
        self.without_loss = 0.0;
    }

    pub fn on_loss(&mut self, number: u32, had_queue: bool) {
        let continued = self
            .burst
            .filter(|(last, _)| last.wrapping_add(1) == number);
        let length = continued.map_or(1, |(_, length)| length.saturating_add(1));
        self.burst = Some((number, length));
        if length <= LONGEST_BURST && !had_queue {
            self.count_packet();
            for average in &mut self.averages {
                average.lost += 1.0;
                average.bursts += f64::from(length == 1);
            }
        }
    }

    fn highest(&self, count: impl Fn(&Average) -> f64) -> f64 {
        let rate = |average: &Average| count(average) / average.packets.max(1.0);
        self.averages.iter().map(rate).fold(0.0, f64::max)
    }

    /// The share of packets that are lost.
    pub fn rate(&self) -> f64 {
        self.highest(|average| average.lost)
    }

    /// How many of `packets` may be lost at worst. It is 0 on a path that has lost none for long.
    pub fn most_of(&self, packets: f64) -> usize {
        let [_, long] = self.averages;
        let mean_burst = (long.lost + ASSUMED_BURST) / (long.bursts + 1.0);
        // A count of n is uncertain by √n.
        let bursts = packets * self.highest(|it| it.bursts + it.bursts.min(it.bursts.sqrt()));
        let parts = (bursts / MAX_EXPECTED_BURSTS).ceil().max(1.0);
        quantile(bursts / parts, mean_burst) * parts as usize
    }
}

/// The number of lost packets that is exceeded with a chance of [`RISK`], when bursts begin at random
/// and have geometric lengths. That is the Pólya-Aeppli distribution, by its three-term recurrence.
fn quantile(expected_bursts: f64, mean_burst: f64) -> usize {
    let ends = 1.0 / mean_burst;
    let goes_on = 1.0 - ends;
    let (mut previous, mut chance) = (0.0, (-expected_bursts).exp());
    let mut total = chance;
    let mut lost = 0.0;
    while total < 1.0 - RISK {
        let next = (2.0 * goes_on * lost + expected_bursts * ends) * chance
            - goes_on * goes_on * (lost - 1.0) * previous;
        lost += 1.0;
        (previous, chance) = (chance, next / lost);
        total += chance;
    }
    lost as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_losses_are_poisson_and_a_rare_burst_is_geometric() {
        assert_eq!([0.0, 1.0, 10.0].map(|mean| quantile(mean, 1.0)), [0, 5, 21]);
        // 0.01 × 0.75⁸ is just above 0.001.
        assert_eq!(quantile(0.01, 4.0), 9);
    }

    #[test]
    fn loss_that_has_ended_is_forgotten_even_behind_a_queue() {
        let mut loss = RandomLoss::default();
        for number in 0..100 {
            (0..99).for_each(|_| loss.on_arrival(false));
            loss.on_loss(100 * number, false);
        }
        assert!((15..30).contains(&loss.most_of(700.0)));
        (0..400_000).for_each(|_| loss.on_arrival(true));
        assert_eq!(loss.most_of(700.0), 0);
    }
}
