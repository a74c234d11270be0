//! DTLS as a layer under a protocol's links: each of their packets becomes one record.
//!
//! While there is no session, packets are lost, and the protocol above treats that as any other loss.

mod link;
pub(crate) mod record;
mod session;

use link::Link;

use super::key_log::KeyLog;
use crate::{
    Config, Credentials, SetupError,
    credentials::unusable,
    datagram::{Links, PeerLink},
};

/// Secures `inner`, whose packets must leave room for [`record::OVERHEAD_BYTES`].
pub(crate) fn secure<L: PeerLink>(
    inner: Links<L>,
    config: &Config,
    credentials: &Credentials,
) -> Result<Links<Link<L>>, SetupError> {
    // Its error is for a link to report: a preview has no links, and no key to load.
    let context = session::context(credentials, KeyLog::open(&credentials.key_logs)?);
    let (mut links, mut effective) = inner.into_parts();
    effective.security = Some("DTLS 1.2".to_owned());
    Links::start(config, effective, |peer| {
        let inner = links.next().expect("both layers have the same peers");
        let context = context.clone().map_err(unusable)?;
        let pinned = credentials.pinned(peer)?;
        Ok(Link::new(inner, context, pinned, config, peer))
    })
}
