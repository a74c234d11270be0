-- What RUDP's packets mean in the light of earlier ones: whole messages, resends, acknowledgements.
local bytes = require("bytes")

local sessions = {}
local by_direction, findings = {}, {}

function sessions.reset()
  by_direction, findings = {}, {}
end

local function direction(pinfo, is_reversed, from, to)
  local key = bytes.direction(pinfo, is_reversed) .. " " .. from .. " " .. to
  by_direction[key] = by_direction[key] or { messages = {}, unacked = {} }
  return by_direction[key]
end

local function is_covered(packet, number)
  for _, range in ipairs(packet.ranges) do
    if range.start <= number and number < range.ending then
      return true
    end
  end
  return number < packet.mark
end

-- The frames of the messages that `packet` is the first to acknowledge.
local function acknowledge(session, packet, frame)
  local frames, seen = {}, {}
  for number, message in pairs(session.unacked) do
    if is_covered(packet, number) then
      message.acked_in, session.unacked[number] = frame, nil
      if not seen[message.whole_in] then
        frames[#frames + 1], seen[message.whole_in] = message.whole_in, true
      end
    end
  end
  table.sort(frames)
  return frames
end

local function take(session, segment, raw, pinfo, is_reliable)
  local message = session.messages[segment.message] or { sent = {}, parts = {}, have = 0 }
  session.messages[segment.message] = message
  local last_sent = message.sent[segment.index]
  local finding = { message = message, resent_after = last_sent and pinfo.rel_ts - last_sent }
  message.sent[segment.index] = pinfo.rel_ts
  if not last_sent and not message.whole_in then
    message.have = message.have + 1
    message.parts[segment.index + 1] = raw:sub(segment.offset + 1, segment.offset + segment.size)
    if message.have == segment.count and #message.parts == segment.count then
      finding.is_last, finding.joined = true, segment.count > 1 and table.concat(message.parts)
      message.whole_in, message.parts = pinfo.number, nil
      session.unacked[segment.message] = is_reliable and message or nil
    end
  end
  return finding
end

-- What is known of `packet`. It is worked out once, since Wireshark comes back to a frame.
function sessions.findings(packet, raw, pinfo)
  local key = pinfo.number .. " " .. packet.checksum
  if not findings[key] then
    local own = direction(pinfo, false, packet.from, packet.to)
    local other = direction(pinfo, true, packet.to, packet.from)
    local found = { acks = acknowledge(other, packet, pinfo.number) }
    for index, segment in ipairs(packet.segments) do
      -- Plain udp numbers only its pings, and acknowledges no message.
      found[index] = take(own, segment, raw, pinfo, packet.number ~= 0 or packet.flags % 2 == 1)
    end
    findings[key] = found
  end
  return findings[key]
end

return sessions
