-- Tracks RUDP sessions across packets: reassembly, retransmissions and acknowledgements.
local bytes = require("bytes")

local sessions = {}
local by_direction = {}
local findings = {}
local interface_name = Field.new("frame.interface_name")
local interface_description = Field.new("frame.interface_description")

function sessions.reset()
  by_direction = {}
  findings = {}
end

-- Simulated runs share their addresses and nonces. In a merged capture each has its own interface.
local function name(pinfo, is_reversed, from, to)
  local interface = interface_name()
  local description = interface_description()
  local run = interface and interface.value == "lab" and description and description.value or ""
  return run .. " " .. bytes.direction(pinfo, is_reversed) .. " " .. from .. " " .. to
end

-- Whether an earlier packet was of the same session.
function sessions.is_known(packet, pinfo)
  return by_direction[name(pinfo, false, packet.from, packet.to)] ~= nil
end

local function direction(pinfo, is_reversed, from, to)
  local key = name(pinfo, is_reversed, from, to)
  by_direction[key] = by_direction[key] or { messages = {}, unacked = {}, datagrams = {} }
  return by_direction[key]
end

local function is_covered(packet, number)
  for _, range in ipairs(packet.ranges) do
    if range.start <= number and number < range.ending then
      return true
    end
  end
  return number < packet.cumulative_ack
end

-- The frames of the messages that `packet` is the first to acknowledge.
local function acknowledge(session, packet, frame)
  local frames = {}
  local seen = {}
  for number, message in pairs(session.unacked) do
    if is_covered(packet, number) then
      message.acked_in = frame
      session.unacked[number] = nil
      if not seen[message.reassembled_in] then
        table.insert(frames, message.reassembled_in)
        seen[message.reassembled_in] = true
      end
    end
  end
  table.sort(frames)
  return frames
end

-- Whether the receiver can now decode `message`, though segments of its own are missing.
local function becomes_repairable(message, segment)
  local is_now = not message.reassembled_in and not message.is_repairable
    and message.received + message.repairs >= segment.count
  message.is_repairable = message.is_repairable or is_now
  return is_now
end

local function record_repair(message, segment)
  if not message.shards[segment.index] then
    message.shards[segment.index] = true
    message.repairs = message.repairs + 1
  end
  return { message = message, is_repairable = becomes_repairable(message, segment) }
end

local function record_segment(session, packet, segment, raw, pinfo)
  if segment.is_datagram then
    -- It has no number of its own. Its packet's tells a duplicate.
    local key = packet.number .. " " .. segment.header
    local is_new = not session.datagrams[key]
    session.datagrams[key] = true
    local is_truncated = segment.offset + segment.size > #raw
    return { message = { is_truncated = is_truncated }, completes_message = is_new }
  end
  -- Plain udp numbers only its pings, and acknowledges no message.
  local is_reliable = packet.number ~= 0 or packet.flags % 2 == 1
  local message = session.messages[segment.message]
    or { sent = {}, parts = {}, received = 0, shards = {}, repairs = 0 }
  session.messages[segment.message] = message
  if segment.is_repair then
    return record_repair(message, segment)
  end
  local last_sent = message.sent[segment.index]
  local finding = { message = message, resent_after = last_sent and pinfo.rel_ts - last_sent.time }
  -- The same packet on a second interface was not sent again.
  if not last_sent or last_sent.checksum ~= packet.checksum then
    local is_first = segment.reason == 0
    finding.is_conflict = is_first and last_sent and last_sent.is_first
    message.sent[segment.index] =
      { time = pinfo.rel_ts, checksum = packet.checksum, is_first = is_first }
  end
  if not last_sent and not message.reassembled_in then
    message.received = message.received + 1
    message.is_truncated = message.is_truncated or segment.offset + segment.size > #raw
    message.parts[segment.index + 1] = raw:sub(segment.offset + 1, segment.offset + segment.size)
    if message.received == segment.count and #message.parts == segment.count then
      finding.completes_message = true
      if segment.count > 1 and not message.is_truncated then
        finding.reassembled = table.concat(message.parts)
      end
      message.reassembled_in = pinfo.number
      message.parts = nil
      session.unacked[segment.message] = is_reliable and message or nil
    end
    finding.is_repairable = becomes_repairable(message, segment)
  end
  return finding
end

-- The analysis of `packet`. It is cached, since Wireshark dissects a frame more than once.
function sessions.findings(packet, raw, pinfo)
  local key = pinfo.number .. " " .. packet.checksum
  if not findings[key] then
    local own = direction(pinfo, false, packet.from, packet.to)
    local other = direction(pinfo, true, packet.to, packet.from)
    local found = { acks = acknowledge(other, packet, pinfo.number) }
    for index, segment in ipairs(packet.segments) do
      found[index] = record_segment(own, packet, segment, raw, pinfo)
    end
    findings[key] = found
  end
  return findings[key]
end

return sessions
