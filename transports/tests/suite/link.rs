//! The link model by itself, in virtual time.

use std::time::{Duration, Instant};

use profiles::NetworkProfile;
use transports::{
    PeerId,
    link::{DropReason, Fate, Uplink},
};

const MS: Duration = Duration::from_millis(1);
const LOST: Fate = Fate::Dropped(DropReason::Loss);

/// `settings` are lines of a network profile, with `;` between them.
fn uplink(settings: &str, seed: u64, from: u16) -> Uplink {
    let profile = NetworkProfile::parse("test", &settings.replace(';', "\n")).unwrap();
    let links = (0..3).map(|to| (PeerId(to), profile.conditions));
    Uplink::new(seed, PeerId(from), profile.capacity, links)
}

fn fates(uplink: &mut Uplink, to: u16, count: usize) -> Vec<Fate> {
    let now = Instant::now();
    (0..count)
        .map(|_| uplink.admit(PeerId(to), 1_000, now))
        .collect()
}

fn losses(settings: &str, seed: u64, from: u16, to: u16) -> Vec<bool> {
    let fates = fates(&mut uplink(settings, seed, from), to, 200);
    fates.into_iter().map(|fate| fate == LOST).collect()
}

fn delay_ms(fate: &Fate) -> f64 {
    match fate {
        Fate::Arrives { after, .. } => after.as_secs_f64() * 1e3,
        Fate::Dropped(cause) => panic!("{cause:?}"),
    }
}

#[test]
fn a_seed_fixes_a_links_losses_whatever_else_goes_on() {
    let plain = losses("loss = '20%'", 7, 0, 1);
    let unruly = "loss = '20%'; delay = '5ms'; jitter = '1ms'; reorder = '9%'; duplicate = '9%'";
    assert_eq!(losses(unruly, 7, 0, 1), plain);
    let mut busy = uplink("loss = '20%'", 7, 0);
    fates(&mut busy, 2, 33);
    assert!(
        fates(&mut busy, 1, 200)
            .iter()
            .map(|fate| *fate == LOST)
            .eq(plain.clone())
    );
    for (seed, from, to) in [(8, 0, 1), (7, 0, 2), (7, 1, 0)] {
        assert_ne!(losses("loss = '20%'", seed, from, to), plain);
    }
}

#[test]
fn bursts_have_the_mean_length_and_the_loss_asked_for() {
    let fates = fates(&mut uplink("loss = '5%'; burst = 4", 7, 0), 1, 400_000);
    let bursts: Vec<_> = fates
        .split(|fate| *fate != LOST)
        .filter(|run| !run.is_empty())
        .collect();
    let lost = bursts.iter().map(|run| run.len()).sum::<usize>() as f64;
    assert!((19_000.0..21_000.0).contains(&lost), "{lost}");
    assert!((3.8..4.2).contains(&(lost / bursts.len() as f64)));
}

#[test]
fn the_stats_predict_the_variance_of_bursty_loss() {
    let settings = "loss = '5%'; burst = 10; burst_loss = '50%'; calm_loss = '1%'";
    let stats = |seed| {
        let mut uplink = uplink(settings, seed, 0);
        fates(&mut uplink, 1, 2_000);
        uplink.stats()
    };
    let runs: Vec<_> = (0..500).map(stats).collect();
    let scatter = runs
        .iter()
        .map(|t| (t.lost as f64 - 100.0).powi(2))
        .sum::<f64>()
        / 500.0;
    assert!(
        (0.8..1.2).contains(&(scatter / runs[0].variance)),
        "{scatter}"
    );
    assert!(runs.iter().all(|stats| stats.is_plausible()));
    let mut doubled = runs.into_iter().sum::<transports::link::LinkStats>();
    doubled.lost += doubled.lost / 10;
    assert!(!doubled.is_plausible());
}

#[test]
fn jitter_spreads_the_delay_evenly_to_both_sides() {
    let fates = fates(
        &mut uplink(
            "delay = '10ms'; jitter = '4ms'; jitter_reorders = true",
            7,
            0,
        ),
        1,
        10_000,
    );
    let mut delays: Vec<_> = fates.iter().map(delay_ms).collect();
    delays.sort_by(f64::total_cmp);
    for (rank, expected) in [(0, 6.0), (2_500, 8.0), (5_000, 10.0), (9_999, 14.0)] {
        assert!((delays[rank] - expected).abs() < 0.2, "{}", delays[rank]);
    }
}

/// When each of 1,000 packets arrives, in milliseconds, if one is sent every `gap` milliseconds.
fn arrivals(uplink: &mut Uplink, start: Instant, gap: u32) -> Vec<f64> {
    let arrival = |number| {
        let fate = uplink.admit(PeerId(1), 1_000, start + number * gap * MS);
        f64::from(number * gap) + delay_ms(&fate)
    };
    (0..1_000).map(arrival).collect()
}

fn overtakings(arrivals: &[f64]) -> usize {
    let overtakes = |pair: &&[f64]| pair[1] < pair[0] - 1e-9;
    arrivals.windows(2).filter(overtakes).count()
}

#[test]
fn jitter_holds_a_packet_back_only_to_keep_its_links_order() {
    let start = Instant::now();
    let ordered = "delay = '10ms'; jitter = '4ms'";
    let free = format!("{ordered}; jitter_reorders = true");
    let arrive = |settings: &str, gap| arrivals(&mut uplink(settings, 7, 0), start, gap);
    assert_eq!(overtakings(&arrive(ordered, 1)), 0);
    assert!(overtakings(&arrive(&free, 1)) > 300);
    assert_eq!(arrive(ordered, 8), arrive(&free, 8));
    assert!(arrive(ordered, 0).iter().all(|arrival| *arrival <= 14.0));
    let with_reorder = arrive(&format!("{ordered}; reorder = '10%'"), 1);
    assert!((60..120).contains(&overtakings(&with_reorder)));

    let mut two_links = uplink(ordered, 7, 0);
    fates(&mut two_links, 2, 100);
    assert_eq!(arrivals(&mut two_links, start, 1), arrive(ordered, 1));
}

#[test]
fn an_uplink_that_takes_over_keeps_the_queue_and_the_order() {
    let start = Instant::now();
    for settings in ["delay = '10ms'; jitter = '4ms'", "bandwidth = '800mbit'"] {
        let mut earlier = uplink(settings, 7, 0);
        let last = arrivals(&mut earlier, start, 0)[999];
        let mut later = uplink(settings, 7, 0);
        later.continue_from(&earlier);
        assert!(arrivals(&mut later, start, 0)[0] >= last, "{settings}");
    }
}

#[test]
fn a_queue_is_full_by_bytes_and_holds_a_frame_of_any_mtu() {
    let now = Instant::now();
    let mut uplink = uplink("bandwidth = '8mbit'; queue = '0'", 7, 0).with_mtu(9_000);
    let fits = |bytes| uplink.admit(PeerId(1), bytes, now) != Fate::Dropped(DropReason::Queue);
    assert_eq!(
        [8_000, 2_000, 1_014, 60].map(fits),
        [true, false, true, false]
    );
}

#[test]
fn packets_are_reordered_and_duplicated_as_often_as_asked() {
    let settings = "delay = '10ms'; reorder = '10%'; duplicate = '20%'";
    let fates = fates(&mut uplink(settings, 7, 0), 1, 10_000);
    let early = fates.iter().filter(|fate| delay_ms(fate) == 0.0).count();
    let doubled = fates
        .iter()
        .filter(|f| matches!(f, Fate::Arrives { copies: 2, .. }))
        .count();
    assert!((850..1_150).contains(&early) && (1_800..2_200).contains(&doubled));
}

#[test]
fn all_peers_share_one_bounded_queue() {
    let mut uplink = uplink("bandwidth = '8mbit'; queue = '2ms'; delay = '10ms'", 7, 0);
    let start = Instant::now();
    let mut send = |to, at| uplink.admit(PeerId(to), 1_000, start + at * MS);
    assert_eq!(
        [1, 2, 1].map(|to| delay_ms(&send(to, 0))),
        [11.0, 12.0, 13.0]
    );
    assert_eq!(send(2, 0), Fate::Dropped(DropReason::Queue));
    assert_eq!([1, 50].map(|at| delay_ms(&send(2, at))), [13.0, 11.0]);
    assert_eq!((uplink.stats().overflowed, uplink.stats().exposed), (1, 5));
}

#[test]
fn an_outage_drops_what_is_sent_over_its_link_while_it_lasts() {
    let mut uplink = uplink("delay = '1s'", 7, 0);
    let start = Instant::now();
    uplink.cut(PeerId(1), start + MS..start + 3 * MS);
    let is_cut = |(to, at)| {
        uplink.admit(PeerId(to), 100, start + at * MS) == Fate::Dropped(DropReason::Outage)
    };
    let sent = [(1, 0), (1, 1), (2, 1), (1, 2), (1, 3)];
    assert_eq!(sent.map(is_cut), [false, true, false, true, false]);
}
