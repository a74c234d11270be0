-- Reassembles TCP and QUIC streams. Wireshark 4.0 gets that wrong under loss: it calls some of
-- TCP's fast retransmissions malformed, and dissects QUIC's retransmitted data a second time.
local bytes = require("bytes")
local protocol = require("hotstuff_fields")

local reassembly = {}

local streams = {}
-- Each segment's result, kept for when Wireshark dissects its frame again.
local results = {}

function reassembly.reset()
  streams = {}
  results = {}
end

local function new_stream(offset)
  return { next = offset, out_of_order = {}, buffered = {}, missing = 0, starts = {}, times = {} }
end

-- When the byte at `offset` was first sent.
local function first_sent(state, offset)
  local index = #state.starts
  while index > 1 and state.starts[index] > offset do
    index = index - 1
  end
  return state.times[index]
end

-- Stores a segment, and returns the bytes that are now in order.
local function insert(state, offset, raw, time)
  if #raw > #(state.out_of_order[offset] or "") then
    state.out_of_order[offset] = raw
  end
  local contiguous = {}
  repeat
    local has_grown = false
    for start, segment in pairs(state.out_of_order) do
      if start <= state.next then
        contiguous[#contiguous + 1] = segment:sub(state.next - start + 1)
        state.next = math.max(state.next, start + #segment)
        state.out_of_order[start] = nil
        has_grown = true
      end
    end
  until not has_grown
  if offset > (state.starts[#state.starts] or -1) then
    table.insert(state.starts, offset)
    table.insert(state.times, time)
  end
  return table.concat(contiguous)
end

-- Whether a segment lies before the furthest one so far, but came in a later packet.
local function fills_hole(state, segment)
  local furthest = state.furthest
  if not furthest or segment.offset > furthest.offset then
    state.furthest = segment
    return false
  end
  return segment.packet and furthest.packet and segment.packet > furthest.packet
end

local function process(state, segment, raw, time)
  local offset = segment.offset
  local is_resent = (fills_hole(state, segment) or offset < state.next) and #state.times > 0
  local result = { resent_after = is_resent and time - first_sent(state, offset) }
  local contiguous = insert(state, offset, raw, time)
  table.insert(state.buffered, contiguous)
  state.missing = state.missing - #contiguous
  if #contiguous > 0 and state.missing <= 0 then
    local ready = table.concat(state.buffered)
    result.is_unchanged = ready == raw
    result.reassembled = not result.is_unchanged and ready
    state.buffered = {}
  end
  return result
end

-- Wireshark passes on no TCP retransmission, so a gap never closes and the stream restarts after
-- it. So it does at an offset far back, where the sequence numbers have wrapped.
local function state_of(segment)
  local state = streams[segment.stream]
  if not segment.is_tcp then
    state = state or new_stream(0)
  elseif not state or segment.offset > state.next or segment.offset < state.next - 2 ^ 31 then
    state = new_stream(segment.offset)
  end
  streams[segment.stream] = state
  return state
end

-- `segment` has the `stream` and `offset` of `tvb`, and `is_tcp` or else QUIC's `packet` number.
-- `consume` gets the bytes that are in order, and returns as `stream.messages` does.
function reassembly.feed(segment, tvb, pinfo, tree, consume)
  local key = segment.stream .. " " .. pinfo.number .. " " .. bytes.decimal(segment.offset)
  local state
  if not results[key] then
    state = state_of(segment)
    results[key] = process(state, segment, tvb:raw(), pinfo.rel_ts)
  end
  local result = results[key]
  if result.resent_after and not segment.is_tcp then
    tree:add(protocol.fields.resent, bytes.time(result.resent_after)):set_generated()
  end
  if result.is_unchanged or result.reassembled then
    local ready = result.is_unchanged and tvb or bytes.tvb(result.reassembled, "Reassembled stream")
    local rest, missing = consume(ready, pinfo, tree)
    if state and rest then
      state.buffered = { ready:raw(rest) }
      state.missing = missing == DESEGMENT_ONE_MORE_SEGMENT and 0 or missing
    end
  end
  return tvb:len()
end

return reassembly
