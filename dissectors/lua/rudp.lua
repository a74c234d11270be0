-- One RUDP packet, as docs/wire-format.md lays it out.
local bytes = require("bytes")
local hotstuff = require("hotstuff")
local protocol = require("rudp_fields")
local sessions = require("rudp_sessions")
local summary = require("summary")
local fields = protocol.fields
local experts = protocol.experts
local uint = bytes.uint

local rudp = {}
local VERSION = 0x71
local FIXED_BYTES = 35
local GAPS_BYTES = 8
local RANGE_BYTES = 4
local NACK_BYTES = 6
local SEGMENT_BYTES = 19
local ACK = 4
local GAPS = 8
local RESENT = 1
local COPY = 2
local DATAGRAM = 3
local REPAIR = 4
local MESSAGE_CHECKSUM_BYTES = 4

-- A repair segment's index is the size of its code, a power of two, plus the number of its shard.
local function code_size(index)
  local size = 1
  while 2 * size <= index do
    size = 2 * size
  end
  return size
end

local function read_segment(raw, header, offset)
  local length = uint(raw, header + 6, 4)
  local count = uint(raw, header + 10, 2)
  local index = uint(raw, header + 12, 2)
  local full = math.ceil(length / math.max(count, 1))
  local size = math.min(full, length - index * full)
  local is_repair = raw:byte(header + 15) == REPAIR
  local has_index = index < count
  if is_repair then
    size = full + full % 2 + MESSAGE_CHECKSUM_BYTES
    has_index = index > 0 and count > 1 and code_size(index) < 2 * count
  end
  return has_index and size >= 0 and {
    header = header, offset = offset, size = size, count = count, index = index,
    message = uint(raw, header, 6), reason = raw:byte(header + 15),
    is_datagram = raw:byte(header + 15) == DATAGRAM, is_repair = is_repair,
  }
end

-- Returns nil unless all lengths add up to `size`. A snap length may have truncated `raw`.
local function read(raw, size)
  if #raw < FIXED_BYTES or raw:byte(1) ~= VERSION or raw:byte(6) >= 2 * GAPS then
    return nil
  end
  local ranges, nacks, segments = raw:byte(33, 35)
  local first_range = FIXED_BYTES + (raw:byte(6) >= GAPS and GAPS_BYTES or 0)
  local packet = {
    checksum = uint(raw, 1, 4), flags = raw:byte(6), from = uint(raw, 6, 4), to = uint(raw, 10, 4),
    number = uint(raw, 14, 4), cumulative_ack = uint(raw, 26, 6), ranges = {}, segments = {},
    nacks = nacks, first_nack = first_range + ranges * RANGE_BYTES,
  }
  local first_segment = packet.first_nack + nacks * NACK_BYTES
  local offset = first_segment + segments * SEGMENT_BYTES
  if offset > size then
    return nil
  elseif offset > #raw then
    packet.is_truncated = true
    packet.has_segments = segments > 0
    return packet
  end
  for index = 1, ranges do
    local at = first_range + (index - 1) * RANGE_BYTES
    local start = packet.cumulative_ack + uint(raw, at, 2)
    packet.ranges[index] = { at = at, start = start, ending = start + uint(raw, at + 2, 2) }
  end
  for index = 1, segments do
    local segment = read_segment(raw, first_segment + (index - 1) * SEGMENT_BYTES, offset)
    if not segment then
      return nil
    end
    packet.segments[index] = segment
    offset = offset + segment.size
  end
  return offset == size and packet or nil
end

local function show_fixed_header(tvb, tree, packet)
  tree:add(fields.version, tvb(0, 1))
  tree:add(fields.checksum, tvb(1, 4))
  tree:add(fields.ping, tvb(5, 1))
  tree:add(fields.close, tvb(5, 1))
  tree:add(fields.from, tvb(6, 4))
  tree:add(fields.to, tvb(10, 4))
  tree:add(fields.number, tvb(14, 4))
  if packet.flags % GAPS >= ACK then
    tree:add(fields.largest_acked, tvb(18, 4))
    tree:add(fields.ack_delay, tvb(22, 4))
  end
  tree:add(fields.cumulative_ack, tvb(26, 6))
end

local function show_acknowledgements(tvb, tree, packet, found)
  if packet.flags >= GAPS then
    tree:add(fields.gaps, tvb(FIXED_BYTES, GAPS_BYTES))
  end
  for _, range in ipairs(packet.ranges) do
    local text = bytes.decimal(range.start) .. " to " .. bytes.decimal(range.ending - 1)
    tree:add(fields.range, tvb(range.at, RANGE_BYTES), text)
  end
  for _, frame in ipairs(found.acks) do
    tree:add(fields.acks, frame):set_generated()
  end
  for index = 0, packet.nacks - 1 do
    tree:add(fields.nack, tvb(packet.first_nack + index * NACK_BYTES, NACK_BYTES))
      :add_proto_expert_info(experts.nack)
  end
end

local function show_segment(tvb, tree, segment, finding)
  local at = segment.header
  local message = finding.message
  local item = tree:add(fields.message, tvb(at, 6))
  item:add(fields.length, tvb(at + 6, 4))
  item:add(fields.count, tvb(at + 10, 2))
  if segment.is_repair then
    local size = code_size(segment.index)
    item:add(fields.code_size, tvb(at + 12, 2), size)
    item:add(fields.shard, tvb(at + 12, 2), segment.index - size)
    item:add(fields.repair, tvb(at + 14, 1))
  else
    item:add(fields.index, tvb(at + 12, 2))
  end
  if finding.is_repairable then
    item:add(fields.repairable, true):set_generated()
  end
  if segment.reason == COPY then
    item:add(fields.copy, tvb(at + 14, 1))
  elseif segment.is_datagram then
    item:add(fields.datagram, tvb(at + 14, 1))
  elseif segment.reason == RESENT then
    item:add(fields.retransmission, tvb(at + 14, 1)):add_proto_expert_info(experts.retransmission)
    if finding.resent_after then
      item:add(fields.resent_after, bytes.time(finding.resent_after)):set_generated()
    end
  end
  if finding.is_conflict then
    item:add(fields.conflict, true):set_generated()
  end
  item:add(fields.data_checksum, tvb(at + 15, 4))
  if segment.size > 0 and segment.offset + segment.size <= tvb:len() then
    item:add(fields.data, tvb(segment.offset, segment.size))
  end
  if message.reassembled_in and not finding.completes_message then
    item:add(fields.reassembled_in, message.reassembled_in):set_generated()
  end
  if message.acked_in then
    item:add(fields.acked_in, message.acked_in):set_generated()
  end
end

local function describe(packet)
  local first = packet.segments[1]
  if first and first.is_datagram then
    return "datagram"
  elseif first and first.is_repair then
    return string.format("[Repair] message %.0f, shard %d", first.message,
      first.index - code_size(first.index) + 1)
  elseif first then
    local more = #packet.segments > 1 and " and " .. #packet.segments - 1 .. " more" or ""
    return string.format("%smessage %.0f, segment %d of %d%s",
      ({ [RESENT] = "[Retransmission] ", [COPY] = "[Copy] " })[first.reason] or "",
      first.message, first.index + 1, first.count, more)
  end
  local kind = ({ "Ping", "Close", "Close" })[packet.flags % 4]
  return kind or packet.nacks > 0 and "NACK" or "ACK below " .. bytes.decimal(packet.cumulative_ack)
end

-- Returns 0 for a packet that is not RUDP. With `is_certain`, it is flagged as malformed instead.
function rudp.dissect(tvb, pinfo, tree, is_certain)
  local raw = tvb:raw()
  local packet = read(raw, tvb:reported_len())
  -- The fixed header alone is too short to recognise a packet of an unknown session.
  local is_known = packet and (not packet.is_truncated or sessions.is_known(packet, pinfo))
  if not is_known and not is_certain then
    return 0
  end
  local item = tree:add(protocol.proto, tvb())
  item:add(fields.alias, tvb()):set_hidden()
  pinfo.cols.protocol = "RUDP"
  if not packet then
    item:add_proto_expert_info(experts.malformed)
    return tvb:len()
  end
  show_fixed_header(tvb, item, packet)
  if packet.is_truncated then
    if packet.has_segments then
      item:add(fields.headers_cut, true):set_generated()
    end
    return tvb:len()
  end
  local found = sessions.findings(packet, raw, pinfo)
  pinfo.cols.info = describe(packet)
  show_acknowledgements(tvb, item, packet, found)
  if #packet.segments == 0 and packet.flags % 4 == 0 then
    item:add(fields.bare_ack, true):set_generated()
  end
  summary.begin()
  local wants_detail = hotstuff.wants_detail(tree)
  for index, segment in ipairs(packet.segments) do
    local finding = found[index]
    show_segment(tvb, item, segment, finding)
    if finding.reassembled then
      local whole = bytes.tvb(finding.reassembled, "Reassembled message")
      hotstuff.message(whole, finding.reassembled, 0, #finding.reassembled, tree, wants_detail)
    elseif finding.completes_message and segment.size > 0 and not finding.message.is_truncated then
      hotstuff.message(tvb, raw, segment.offset, segment.size, tree, wants_detail)
    end
  end
  summary.show(pinfo)
  return tvb:len()
end

return rudp
