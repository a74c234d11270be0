-- The HotStuff protocol, its filterable fields and its expert information.
local proto = Proto("hotstuff", "HotStuff consensus (transport-lab)")

local TYPES = {
  [1] = "proposal", [2] = "vote", [3] = "timeout", [4] = "new-view", [5] = "certificate",
  [6] = "fetch", [7] = "blocks", [8] = "checkpoints", [9] = "sign-again", [10] = "aggregate",
  [11] = "nack", [12] = "no-commit",
  [32] = "request", [33] = "reminder", [34] = "reply", [35] = "want",
}

local fields = {
  length = ProtoField.uint32("hotstuff.length", "Length"),
  version = ProtoField.uint8("hotstuff.version", "Version"),
  type = ProtoField.uint8("hotstuff.type", "Type", base.DEC, TYPES),
  view = ProtoField.uint64("hotstuff.view", "View"),
  block = ProtoField.bytes("hotstuff.block", "Block"),
  signature = ProtoField.bytes("hotstuff.signature", "Signature"),
  form = ProtoField.uint8("hotstuff.form", "Form", base.DEC, { [0] = "hashes", [1] = "payloads" }),
  requests = ProtoField.uint32("hotstuff.requests", "Requests"),
  request_hash = ProtoField.bytes("hotstuff.request_hash", "Request hash"),
  qc_view = ProtoField.uint64("hotstuff.certificate.view", "Certified view"),
  qc_block = ProtoField.bytes("hotstuff.certificate.block", "Certified block"),
  signer_set = ProtoField.uint8("hotstuff.certificate.roll", "Signer bitmap", base.DEC,
    { [0] = "none: a threshold signature", [1] = "of signers", [2] = "of the absent" }),
  signers = ProtoField.bytes("hotstuff.certificate.signers", "Bitmap"),
  absent = ProtoField.uint16("hotstuff.certificate.absent", "Absent"),
  signer = ProtoField.uint16("hotstuff.certificate.signer", "Signer"),
  signatures = ProtoField.bytes("hotstuff.certificate.signatures", "Signatures"),
  context = ProtoField.bytes("hotstuff.context", "Signing context"),
  attempt = ProtoField.uint8("hotstuff.attempt", "Attempt"),
  offer = ProtoField.bytes("hotstuff.offer", "Offer for the next context"),
  has_certificate = ProtoField.uint8("hotstuff.has_certificate", "Has a certificate"),
  timeouts = ProtoField.uint32("hotstuff.timeouts", "Timeouts"),
  timeout_signer = ProtoField.uint16("hotstuff.timeout.signer", "Signer"),
  timeout_view = ProtoField.uint64("hotstuff.timeout.view", "View that timed out"),
  timeout_qc_view = ProtoField.uint64("hotstuff.timeout.certified", "View of the highest QC"),
  timeout_signature = ProtoField.bytes("hotstuff.timeout.signature", "Signature"),
  claims = ProtoField.uint32("hotstuff.claims", "Claims"),
  claim_signer = ProtoField.uint16("hotstuff.claim.signer", "Signer"),
  difference = ProtoField.uint64("hotstuff.claim.difference", "View difference"),
  above = ProtoField.uint64("hotstuff.fetch.above", "Ancestors above view"),
  blocks = ProtoField.uint32("hotstuff.fetched", "Blocks"),
  fetched_view = ProtoField.uint64("hotstuff.fetched.view", "View"),
  parent_view = ProtoField.uint64("hotstuff.fetched.parent_view", "Parent's view"),
  parent = ProtoField.bytes("hotstuff.fetched.parent", "Parent"),
  checkpoints = ProtoField.uint32("hotstuff.checkpoints", "Checkpoints"),
  height = ProtoField.uint64("hotstuff.checkpoint.height", "Height"),
  checkpoint_view = ProtoField.uint64("hotstuff.checkpoint.view", "View"),
  checkpoint_block = ProtoField.bytes("hotstuff.checkpoint.block", "Block"),
  chain = ProtoField.bytes("hotstuff.checkpoint.chain", "Chain hash"),
  clients = ProtoField.uint32("hotstuff.checkpoint.clients", "Clients"),
  executed_below = ProtoField.uint64("hotstuff.checkpoint.mark", "All executed below"),
  ranges = ProtoField.uint32("hotstuff.checkpoint.ranges", "Ranges executed above that"),
  range_start = ProtoField.uint64("hotstuff.checkpoint.range_start", "From"),
  range_end = ProtoField.uint64("hotstuff.checkpoint.range_end", "Up to"),
  client = ProtoField.uint16("hotstuff.client", "Client"),
  sequence = ProtoField.uint64("hotstuff.sequence", "Sequence number"),
  outcome = ProtoField.uint64("hotstuff.outcome", "Outcome", base.HEX),
  payload = ProtoField.bytes("hotstuff.payload", "Payload"),
  group = ProtoField.uint64("hotstuff.hello.group", "Group", base.HEX),
  hello_from = ProtoField.uint16("hotstuff.hello.from", "From peer"),
  hello_to = ProtoField.uint16("hotstuff.hello.to", "To peer"),
  continuation = ProtoField.bytes("hotstuff.continuation", "Rest of a message not captured"),
  resent = ProtoField.relative_time("hotstuff.stream.resent_after", "Stream data resent after"),
}

local experts = {
  view_change = ProtoExpert.new(
    "hotstuff.view_change", "View change", expert.group.SEQUENCE, expert.severity.WARN),
  malformed = ProtoExpert.new(
    "hotstuff.malformed", "Malformed message", expert.group.MALFORMED, expert.severity.ERROR),
}

proto.fields = fields
proto.experts = experts
proto.prefs.client_details = Pref.bool(
  "Dissect requests and replies in full", true, "Otherwise only their type and length are shown")

return { proto = proto, fields = fields, experts = experts, TYPES = TYPES }
