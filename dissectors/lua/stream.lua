-- Length-prefixed messages, as on TCP, in TLS and in QUIC's streams.
--
-- It keeps no state: a capture may begin anywhere, so each segment must show where messages start.
local bytes = require("bytes")
local hotstuff = require("hotstuff")
local summary = require("summary")
local traffic = require("traffic")
local protocol = require("hotstuff_fields")
local fields = protocol.fields

local stream = {}
local PREFIX_BYTES = 4
local MAX_MESSAGE_BYTES = 16 * 1024 * 1024
-- The second is for the connection of the priority lane.
local HELLOS = { "TLAB\1", "TLAB\2" }
local HELLO_BYTES = 17

-- Whether `raw`, however short, begins as a hello does.
local function may_be_hello(raw)
  local start = raw:sub(1, #HELLOS[1])
  return start == HELLOS[1]:sub(1, #raw) or start == HELLOS[2]:sub(1, #raw)
end

-- Whether the bytes at `offset`, however few, could be the start of a message.
local function may_begin(raw, offset)
  local length = bytes.uint(raw, offset, PREFIX_BYTES)
  if not length then
    return (raw:byte(offset + 1) or 0) <= 1
  end
  local version, kind = raw:byte(offset + PREFIX_BYTES + 1, offset + PREFIX_BYTES + 2)
  return length >= 6 and length <= MAX_MESSAGE_BYTES
    and (version or hotstuff.VERSION) == hotstuff.VERSION
    and (not kind or protocol.TYPES[kind] ~= nil or traffic.TYPES[kind] ~= nil)
    and (hotstuff.implied_length(raw, offset + PREFIX_BYTES) or length) == length
end

-- Whether the length at `offset` leads to the end of `raw`, or to the next message.
local function ends_at_boundary(raw, offset)
  local next_offset = offset + PREFIX_BYTES + bytes.uint(raw, offset, PREFIX_BYTES)
  return next_offset <= #raw and may_begin(raw, next_offset)
end

-- The first offset from `offset` on at which a message surely begins, or else the end.
local function find_start(raw, offset)
  for at = offset, #raw - PREFIX_BYTES - 10 do
    local is_cut = at + PREFIX_BYTES + bytes.uint(raw, at, PREFIX_BYTES) > #raw
    -- A view's first byte is 0, which rules out most data that only looks like a header.
    if may_begin(raw, at) and (is_cut and raw:byte(at + 7) == 0 or ends_at_boundary(raw, at)) then
      return at
    end
  end
  return #raw
end

-- Whether a segment of an unknown connection is beyond doubt of this protocol.
function stream.is_recognised(raw)
  local start = find_start(raw, 0)
  return (#raw >= #HELLOS[1] and may_be_hello(raw))
    or (start < #raw and ends_at_boundary(raw, start))
end

local function hello(tvb, tree)
  local item = tree:add(protocol.proto, tvb(0, HELLO_BYTES)):append_text(": hello")
  item:add(fields.group, tvb(5, 8))
  item:add(fields.hello_from, tvb(13, 2))
  item:add(fields.hello_to, tvb(15, 2))
  summary.add("hello")
  return HELLO_BYTES
end

-- Dissects the whole messages in `tvb`. If one is left unfinished, returns its offset and, if that
-- is known, how many more bytes it needs.
function stream.messages(tvb, pinfo, tree)
  local raw = tvb:raw()
  local offset = 0
  local wants_detail = hotstuff.wants_detail(tree)
  summary.begin()
  if may_be_hello(raw) then
    if #raw < HELLO_BYTES then
      return 0, HELLO_BYTES - #raw
    end
    offset = hello(tvb, tree)
  end
  local missing
  while offset < #raw and not missing do
    local length = bytes.uint(raw, offset, PREFIX_BYTES)
    local ending = offset + PREFIX_BYTES + (length or 0)
    local is_start = may_begin(raw, offset)
    if is_start and ending > #raw then
      missing = length and ending - #raw or DESEGMENT_ONE_MORE_SEGMENT
    elseif length == 0 and (ending == #raw
      or offset == 0 and ends_at_boundary(raw, 0) and find_start(raw, 0) == ending) then
      summary.add("accepted")
      offset = ending
    elseif is_start or (length and length > 0 and ends_at_boundary(raw, offset)) then
      hotstuff.message(tvb, raw, offset + PREFIX_BYTES, length, tree, wants_detail)
      offset = ending
    else
      local start = find_start(raw, offset + 1)
      tree:add(protocol.proto, tvb(offset, start - offset))
        :add(fields.continuation, tvb(offset, start - offset))
      summary.add("continuation")
      offset = start
    end
  end
  summary.show(pinfo)
  return missing and offset, missing
end

-- For TLS, which reassembles a message on request.
function stream.dissect(tvb, pinfo, tree)
  local offset, missing = stream.messages(tvb, pinfo, tree)
  if offset and tvb:len() == tvb:reported_len() then
    pinfo.desegment_offset = offset
    pinfo.desegment_len = missing
  end
  return tvb:len()
end

return stream
