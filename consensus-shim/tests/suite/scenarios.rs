//! Short scenarios, each with its whole transcript in `tests/transcripts`. A message is in capitals,
//! and takes 1 ms unless its line says otherwise. `UPDATE_EXPECT=1` rewrites the files.

use consensus_shim::{
    Consensus, LeaderPolicy, Load, QuorumCert, Replica, Settings, SignatureScheme, View, wire::Kind,
};
use expect_test::expect_file;

use crate::{
    cluster::{Cluster, settings},
    keys::real_signers,
    stage::Stage,
    transcript::{self, MS, remark},
};

/// One request, which fills a batch.
fn one_request(consensus: Consensus, replicas: u16) -> Settings {
    Settings {
        batch: 1,
        load: Load::Open { rate: 1.0 },
        ..settings(consensus, replicas, LeaderPolicy::Fixed)
    }
}

fn verbose(cluster: Cluster) -> Cluster {
    transcript::be_verbose();
    cluster
}

fn check(name: &str) {
    expect_file![format!("../transcripts/{name}.txt")].assert_eq(&transcript::take());
}

#[test]
fn happy_path() {
    let mut cluster = verbose(Cluster::new(one_request(Consensus::HotStuff, 4)));
    remark(
        "HotStuff commits a block once it heads a three-chain. Empty blocks complete the chain.",
    );
    assert_eq!(cluster.run(20 * MS), 1);
    check("happy_path");
}

#[test]
fn view_change() {
    let mut cluster = verbose(Cluster::new(one_request(Consensus::HotStuff, 4)));
    remark("The leader r0 proposes view 1, and then view 2 with the QC of view 1.");
    cluster.run(4 * MS);
    remark("r0 crashes. r1 leads the next term, and extends the highest QC of a quorum.");
    cluster.crashed.insert(0);
    assert_eq!(cluster.run(120 * MS), 1);
    check("view_change");
}

#[test]
fn refused_vote() {
    let mut stage = Stage::new(Consensus::HotStuff);
    transcript::be_verbose();
    remark("The Byzantine r0 proposes three blocks. The third locks r2 and r3 on view 1.");
    let tip = stage.extend(View(1), QuorumCert::genesis(), 3, &[2, 3]);
    remark("After four terms of timeouts, r0 leads again.");
    let view = stage.time_out_until_r0_leads(&tip.unwrap(), &[2, 3]);
    remark("It proposes a fork from genesis, which safeNode refuses.");
    assert_eq!(stage.extend(view, QuorumCert::genesis(), 1, &[2, 3]), None);
    check("refused_vote");
}

#[test]
fn jolteon() {
    let mut cluster = verbose(Cluster::new(one_request(Consensus::Jolteon, 4)));
    remark("The leader r0 is down. r1 proposes as soon as it has a timeout certificate.");
    cluster.crashed.insert(0);
    assert_eq!(cluster.run(120 * MS), 1);
    check("jolteon");
}

#[test]
fn wendy() {
    let mut cluster = verbose(Cluster::new(one_request(Consensus::Wendy, 4)));
    remark(
        "r3 is down, and the votes of view 1 reach r0 only after its new-view message has left.",
    );
    remark(
        "So r0 has a lock that the new leader r1 does not know of, and needs a no-commit proof.",
    );
    cluster.crashed.insert(3);
    cluster.links = Box::new(|_, _, message| match Kind::peek(message) {
        Some((Kind::Vote, View(1))) => vec![101 * MS],
        _ => vec![MS],
    });
    assert_eq!(cluster.run(120 * MS), 1);
    check("wendy");
}

#[test]
fn kauri() {
    let mut settings = one_request(Consensus::HotStuff, 7);
    settings.committee = settings.committee.with_trees(2);
    let mut cluster = verbose(Cluster::new(settings));
    remark("r0 is the root, r1 the parent of r3 and r4, and r2 the parent of r5 and r6.");
    cluster.run(5 * MS);
    remark("r6 crashes. The quorum of five needs the votes of r2, which now waits 3 ms for it.");
    cluster.crashed.insert(6);
    cluster.run(7 * MS);
    assert_eq!(cluster.status(0).view, View(3));
    check("kauri");
}

#[test]
fn roast() {
    let settings = one_request(Consensus::HotStuff, 4);
    let signer = real_signers(SignatureScheme::Frost, &settings);
    let replica = |id| Replica::new(id, settings, signer(id));
    let mut cluster = verbose(Cluster::with_twins(settings, 0, replica));
    remark("r0 has no FROST commitments yet, so the first attempt only collects them.");
    cluster.run(6 * MS);
    remark(
        "r1 crashes, though it is a chosen signer of view 2. After 5 ms, r0 chooses r3 instead.",
    );
    cluster.crashed.insert(1);
    cluster.run(10 * MS);
    assert_eq!(cluster.status(0).view, View(3));
    check("roast");
}
