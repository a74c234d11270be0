//! Requests, and the blocks that order them.

use bytes::Bytes;

use crate::{ClientId, Digest, View};

/// What a client asks to have ordered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    /// The client that sent it.
    pub client: ClientId,
    /// Counted from 0 by each client.
    pub sequence: u64,
    /// Opaque. Empty where the request is only announced.
    pub payload: Bytes,
}

impl Request {
    /// The hash that stands for this request in a block.
    pub fn digest(&self) -> Digest {
        let client = self.client.0.to_be_bytes();
        let sequence = self.sequence.to_be_bytes();
        Digest::of([&client[..], &sequence, &self.payload])
    }
}

/// Identifies a block. References sort by view, and the default is [`Self::GENESIS`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockRef {
    /// The view in which it was proposed.
    pub view: View,
    /// Its hash.
    pub id: Digest,
}

impl BlockRef {
    /// The block that every chain starts from, certified by definition.
    pub const GENESIS: Self = Self {
        view: View(0),
        id: Digest([0; 32]),
    };
}

/// A batch of requests that extends a parent with a QC.
///
/// That QC is sent beside the block, as [`Proposal::justify`](crate::Proposal::justify). A fetched
/// block needs none: it has a QC itself, so honest replicas have verified its parent's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    reference: BlockRef,
    parent: BlockRef,
    digests: Vec<Digest>,
    requests: Option<Vec<Request>>,
}

impl Block {
    /// A block with its requests.
    pub fn new(view: View, parent: BlockRef, requests: Vec<Request>) -> Self {
        let digests = requests.iter().map(Request::digest).collect();
        Self {
            requests: Some(requests),
            ..Self::from_digests(view, parent, digests)
        }
    }

    /// The same block, from the hashes of its requests alone.
    pub fn from_digests(view: View, parent: BlockRef, digests: Vec<Digest>) -> Self {
        let views = [view.0.to_be_bytes(), parent.view.0.to_be_bytes()];
        // In one piece, which lets SHA-256 work on two of its blocks at a time.
        let body: Vec<[u8; 32]> = digests.iter().map(|digest| digest.0).collect();
        let id = Digest::of([views.as_flattened(), &parent.id.0, body.as_flattened()]);
        Self {
            reference: BlockRef { view, id },
            parent,
            digests,
            requests: None,
        }
    }

    /// Its view and its hash.
    pub fn reference(&self) -> BlockRef {
        self.reference
    }

    /// The view in which it was proposed.
    pub fn view(&self) -> View {
        self.reference.view
    }

    /// The block that it extends.
    pub fn parent(&self) -> BlockRef {
        self.parent
    }

    /// The hashes of its requests, in order.
    pub fn digests(&self) -> &[Digest] {
        &self.digests
    }

    /// Its requests, if they are at hand.
    pub fn requests(&self) -> Option<&[Request]> {
        self.requests.as_deref()
    }

    /// Looks up the requests by their hashes, and returns whether all are at hand now.
    pub(crate) fn complete<'a>(&mut self, find: impl Fn(&Digest) -> Option<&'a Request>) -> bool {
        if self.requests.is_none() {
            self.requests = self.digests.iter().map(|it| find(it).cloned()).collect();
        }
        self.requests.is_some()
    }
}
