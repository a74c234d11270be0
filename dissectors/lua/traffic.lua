-- One message of a traffic pattern, as docs/wire-format.md lays it out.
local bytes = require("bytes")

local proto = Proto("lab_traffic", "Traffic pattern (transport-lab)")
local STEP, DONE = 48, 50
local TYPES = { [STEP] = "step", [49] = "begin", [DONE] = "done" }
local MIN_BYTES = { step = 33, begin = 10, done = 26 }

local fields = {
  length = ProtoField.uint32("traffic.length", "Length"),
  type = ProtoField.uint8("traffic.type", "Type", base.DEC, TYPES),
  round = ProtoField.uint64("traffic.round", "Round"),
  step = ProtoField.uint8("traffic.step", "Step, counted from 0 in the file's order"),
  origin = ProtoField.uint16("traffic.origin", "Origin"),
  size = ProtoField.uint32("traffic.size", "Size of the whole message"),
  round_start = ProtoField.uint64("traffic.round_start", "Start of the round, in ns into warm-up"),
  sent = ProtoField.uint64("traffic.sent", "Sent by its origin, in ns into warm-up"),
  done = ProtoField.uint64("traffic.done", "Done, in ns into warm-up"),
}
proto.fields = fields

local traffic = { TYPES = TYPES }

-- Whether the `length` bytes at `offset` are such a message.
function traffic.is_at(raw, offset, length)
  local name = TYPES[raw:byte(offset + 2)]
  return raw:byte(offset + 1) == 1 and name ~= nil and length >= MIN_BYTES[name]
end

-- Dissects it, and returns its text for the Info column.
function traffic.message(tvb, raw, offset, length, tree)
  local kind = raw:byte(offset + 2)
  local item = tree:add(proto, tvb(offset, length))
  item:add(fields.length, length):set_generated()
  item:add(fields.type, tvb(offset + 1, 1))
  item:add(fields.round, tvb(offset + 2, 8))
  local text = "round " .. bytes.decimal(bytes.uint(raw, offset + 2, 8)) .. " " .. TYPES[kind]
  if kind == STEP then
    item:add(fields.step, tvb(offset + 10, 1))
    item:add(fields.origin, tvb(offset + 11, 2))
    item:add(fields.size, tvb(offset + 13, 4))
    item:add(fields.round_start, tvb(offset + 17, 8))
    item:add(fields.sent, tvb(offset + 25, 8))
    text = text .. " " .. raw:byte(offset + 11) .. " of r" .. bytes.uint(raw, offset + 11, 2)
  elseif kind == DONE then
    item:add(fields.round_start, tvb(offset + 10, 8))
    item:add(fields.done, tvb(offset + 18, 8))
  end
  item:append_text(": " .. text)
  return text
end

return traffic
