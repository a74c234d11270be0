//! Sums up what the replicas and the clients have counted.

use std::{collections::BTreeSet, time::Duration};

use consensus_shim::{Status, Tallies};

use super::{client::ClientReadings, replica::ReplicaReadings};
use crate::{
    netlab::{ProcessRecord, Record, Sample},
    result::ConsensusTotals,
};

pub(crate) fn status(process: &ProcessRecord) -> Option<Status> {
    let readings: ReplicaReadings = process.last.as_ref()?.readings.workload()?;
    Some(readings.status)
}

/// For how long leaders waited for their batches to fill.
pub(crate) fn batching_time(record: &Record) -> Duration {
    let so_far =
        |sample: &Sample| Some(sample.readings.workload::<ReplicaReadings>()?.batching_time);
    let growth = record
        .intervals()
        .filter_map(|it| Some(so_far(it.last)? - so_far(it.first)?));
    growth.sum()
}

/// All totals but agreement and presignatures, which the nodes do not know.
pub(crate) fn totals(record: &Record) -> ConsensusTotals {
    let mut totals = ConsensusTotals::default();
    let mut first_height = 0;
    let mut last_height = 0;
    let mut bad_voters = BTreeSet::new();
    for interval in record.intervals() {
        let of_client = |sample: &Sample| sample.readings.workload::<ClientReadings>();
        if let (Some(first), Some(last)) = (of_client(interval.first), of_client(interval.last)) {
            totals.malformed += last.malformed_replies - first.malformed_replies;
        }
        let of_replica = |sample: &Sample| sample.readings.workload::<ReplicaReadings>();
        let (Some(first), Some(last)) = (of_replica(interval.first), of_replica(interval.last))
        else {
            continue;
        };
        let growth =
            |count: fn(&Tallies) -> u64| count(&last.status.tallies) - count(&first.status.tallies);
        totals.view_changes = totals.view_changes.max(growth(|it| it.view_changes));
        totals.repeated_requests = totals
            .repeated_requests
            .max(growth(|it| it.repeated_requests));
        totals.signing_retries += growth(|it| it.signing_retries);
        totals.unlocks += growth(|it| it.unlocks);
        totals.blocks_fetched += growth(|it| it.blocks_fetched);
        totals.checkpoints_adopted += growth(|it| it.checkpoints_adopted);
        totals.malformed += growth(|it| it.malformed);
        totals.bad_signatures += growth(|it| it.bad_signatures);
        totals.certificate_bytes = totals.certificate_bytes.max(last.status.certificate_bytes);
        first_height = first.status.height.max(first_height);
        last_height = last.status.height.max(last_height);
        bad_voters.extend(last.status.bad_voters);
        for (kind, count) in last.messages_sent {
            *totals.messages_sent.entry(kind).or_default() += count;
        }
    }
    totals.blocks = last_height - first_height;
    totals.bad_voters = bad_voters.iter().map(ToString::to_string).collect();
    totals
}
