-- The RUDP protocol, its filterable fields and its expert information.
--
-- Wireshark has another protocol by the name of rudp, Cisco's. So this one has a longer name, and a
-- field with the short one, by which the filter `rudp` finds both.
local proto = Proto("lab_rudp", "Reliable UDP with implicit acknowledgements (transport-lab)")

local function frame(name, label, kind)
  return ProtoField.framenum(name, label, base.NONE, kind or frametype.NONE)
end

local fields = {
  alias = ProtoField.protocol("rudp", "RUDP"),
  version = ProtoField.uint8("rudp.version", "Version", base.HEX),
  checksum = ProtoField.uint32("rudp.checksum", "Checksum of the headers", base.HEX),
  ping = ProtoField.bool("rudp.ping", "Ping", 8, nil, 1),
  close = ProtoField.bool("rudp.close", "Close", 8, nil, 2),
  from = ProtoField.uint32("rudp.from", "Sender's nonce", base.HEX),
  to = ProtoField.uint32("rudp.to", "Receiver's nonce", base.HEX),
  number = ProtoField.uint32("rudp.number", "Packet number"),
  largest_acked = ProtoField.uint32("rudp.acked_packet", "Largest acknowledged packet"),
  ack_delay = ProtoField.uint32("rudp.ack_held", "ACK delay, in microseconds"),
  gaps = ProtoField.uint64("rudp.gaps", "Missing before the largest acknowledged", base.HEX),
  cumulative_ack = ProtoField.uint64("rudp.mark", "Cumulative ACK: all delivered below"),
  range = ProtoField.string("rudp.range", "Also delivered"),
  nack = ProtoField.uint64("rudp.nack", "NACK for message"),
  bare_ack = ProtoField.bool("rudp.bare_ack", "Bare ACK"),
  headers_cut = ProtoField.bool("rudp.headers_cut", "The snap length cut its headers short"),
  message = ProtoField.uint64("rudp.message", "Segment of message"),
  length = ProtoField.uint32("rudp.message_length", "Length of the message"),
  count = ProtoField.uint16("rudp.segments", "Segments in the message"),
  index = ProtoField.uint16("rudp.segment", "Segment"),
  retransmission = ProtoField.bool("rudp.retransmission", "Retransmission"),
  copy = ProtoField.bool("rudp.copy", "A copy, sent in case of loss"),
  repair = ProtoField.bool("rudp.repair", "A repair segment, from which lost ones are restored"),
  code_size = ProtoField.uint16("rudp.code_size", "Recovery shards of the code"),
  shard = ProtoField.uint16("rudp.shard", "Recovery shard"),
  repairable = ProtoField.bool("rudp.repairable", "Now the missing segments can be restored"),
  datagram = ProtoField.bool("rudp.datagram", "A datagram, which is sent once"),
  conflict = ProtoField.bool("rudp.conflict", "Another packet was first to carry this segment"),
  resent_after = ProtoField.relative_time("rudp.retransmission_time", "Since it was last sent"),
  data_checksum = ProtoField.uint32("rudp.data_checksum", "Checksum of the data", base.HEX),
  data = ProtoField.bytes("rudp.data", "Data"),
  reassembled_in = frame("rudp.reassembled_in", "Reassembled in frame"),
  acked_in = frame("rudp.acked_in", "Acknowledged in frame"),
  acks = frame("rudp.acks", "Acknowledges the message in frame", frametype.ACK),
}

local function note(name, text, group, severity)
  return ProtoExpert.new(name, text, expert.group[group], expert.severity[severity])
end

local experts = {
  retransmission = note("rudp.retransmission.expert", "Retransmission", "SEQUENCE", "NOTE"),
  nack = note("rudp.nack.expert", "A message arrived damaged", "SEQUENCE", "WARN"),
  malformed = note("rudp.malformed", "Malformed packet", "MALFORMED", "ERROR"),
}

proto.fields = fields
proto.experts = experts

return { proto = proto, fields = fields, experts = experts }
