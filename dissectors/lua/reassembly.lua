-- Puts the streams of TCP and QUIC together. Under loss Wireshark 4.0 does not get that right: it
-- calls some of TCP's quick resends malformed, and dissects those of QUIC a second time.
local bytes = require("bytes")
local protocol = require("hotstuff_fields")

local reassembly = {}

-- By stream; and what was found for each piece, for when Wireshark comes back to its frame.
local streams, verdicts = {}, {}

function reassembly.reset()
  streams, verdicts = {}, {}
end

local function new_stream(offset)
  return { next = offset, early = {}, held = {}, missing = 0, starts = {}, times = {} }
end

-- When the byte at `offset` was first sent.
local function first_sent(state, offset)
  local index = #state.starts
  while index > 1 and state.starts[index] > offset do
    index = index - 1
  end
  return state.times[index]
end

-- Takes a piece, and gives the bytes that follow from it without a gap.
local function take(state, offset, raw, time)
  state.early[offset] = #raw > #(state.early[offset] or "") and raw or state.early[offset]
  local fresh, has_grown = {}, true
  while has_grown do
    has_grown = false
    for start, piece in pairs(state.early) do
      if start <= state.next then
        fresh[#fresh + 1] = piece:sub(state.next - start + 1)
        state.next, state.early[start] = math.max(state.next, start + #piece), nil
        has_grown = true
      end
    end
  end
  local count = #state.starts
  if offset > (state.starts[count] or -1) then
    state.starts[count + 1], state.times[count + 1] = offset, time
  end
  return table.concat(fresh)
end

-- Whether a piece is from before the furthest so far, and yet came in a later packet.
local function fills_a_loss(state, piece)
  local furthest = state.furthest
  if not furthest or piece.offset > furthest.offset then
    state.furthest = piece
    return false
  end
  return piece.packet and furthest.packet and piece.packet > furthest.packet
end

local function judge(state, piece, raw, time)
  local offset = piece.offset
  local is_resent = (fills_a_loss(state, piece) or offset < state.next) and #state.times > 0
  local verdict = { resent_after = is_resent and time - first_sent(state, offset) }
  local fresh = take(state, offset, raw, time)
  state.held[#state.held + 1], state.missing = fresh, state.missing - #fresh
  if #fresh > 0 and state.missing <= 0 then
    local ready = table.concat(state.held)
    verdict.is_plain = ready == raw
    verdict.joined = not verdict.is_plain and ready
    state.held = {}
  end
  return verdict
end

-- TCP hands on no resend, so a gap stays one. Far back, its numbers have wrapped.
local function state_of(piece)
  local state = streams[piece.stream]
  if not piece.is_tcp then
    state = state or new_stream(0)
  elseif not state or piece.offset > state.next or piece.offset < state.next - 2 ^ 31 then
    state = new_stream(piece.offset)
  end
  streams[piece.stream] = state
  return state
end

-- `piece` names the `stream` that `tvb` is of, its `offset` there, and whether it `is_tcp`; of
-- QUIC, also the number of its `packet`.
-- `consume` is given what is ready, and answers as `stream.messages` does.
function reassembly.feed(piece, tvb, pinfo, tree, consume)
  local key, state = piece.stream .. " " .. pinfo.number .. " " .. bytes.decimal(piece.offset), nil
  if not verdicts[key] then
    state = state_of(piece)
    verdicts[key] = judge(state, piece, tvb:raw(), pinfo.rel_ts)
  end
  local verdict = verdicts[key]
  if verdict.resent_after and not piece.is_tcp then
    tree:add(protocol.fields.resent, bytes.time(verdict.resent_after)):set_generated()
  end
  if verdict.is_plain or verdict.joined then
    local ready = verdict.is_plain and tvb or bytes.tvb(verdict.joined, "Reassembled stream")
    local rest, missing = consume(ready, pinfo, tree)
    if state and rest then
      state.held = { ready:raw(rest) }
      state.missing = missing == DESEGMENT_ONE_MORE_SEGMENT and 0 or missing
    end
  end
  return tvb:len()
end

return reassembly
