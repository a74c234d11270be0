//! Surrounds a run with its recordings: the spools before it, and the files after it.

use std::{env, time::SystemTime};

use super::{
    addressing::{port_number, segments},
    record::Record,
    recording::{Recordings, capture, trace},
    spec::{Backend, LabSpec, Subnet},
};
use crate::LabError;

/// `run` gives the time at which its warm-up began, if it did.
pub(super) fn with_recordings(
    record: &mut Record,
    message_names: Vec<(u8, String)>,
    run: impl FnOnce(&mut Record, &Recordings) -> Result<Option<SystemTime>, LabError>,
) -> Result<(), LabError> {
    let spec = &record.spec;
    // A guest cannot open a file of the host's once it is unlinked.
    let folder = if spec.is_in_guest {
        env::temp_dir()
    } else {
        spec.recordings.folder.clone()
    };
    let key_log = spec.transport.key_log.clone();
    let recordings = Recordings::prepare(&spec.recordings, &folder, spec.transport.tls, key_log)?;
    if let Some(start) = run(record, &recordings)? {
        let spec = &record.spec;
        let names = trace::Names {
            nodes: spec.nodes(),
            messages: message_names,
        };
        let stops = record.intervals().flat_map(|it| it.last.stopped.clone());
        let warnings =
            recordings.finish(&layout(spec), &names, start + spec.warmup, stops.collect());
        record.warnings.extend(warnings);
    }
    Ok(())
}

fn layout(spec: &LabSpec) -> capture::Layout {
    let segments = segments(spec).into_iter().zip(Subnet::ALL);
    let segments = segments.map(|(segment, subnet)| capture::SegmentLayout {
        hosts: segment.hosts,
        port_number: port_number(spec, subnet),
    });
    capture::Layout {
        nodes: spec.nodes(),
        segments: segments.collect(),
        has_real_headers: spec.backend == Backend::Switch,
        has_downlinks: spec.limits_downlink(),
        limit: spec.recordings.capture_limit,
    }
}
