-- Reads big-endian integers from a string, which is far faster than asking a Tvb for each.
local bytes = {}

-- `offset` counts from 0, as in a Tvb. Nil if the string ends too soon.
function bytes.uint(raw, offset, size)
  if offset + size > #raw then
    return nil
  end
  local value = 0
  for index = offset + 1, offset + size do
    value = value * 256 + raw:byte(index)
  end
  return value
end

-- Formats without the exponent that Lua 5.2 gives a large number.
function bytes.decimal(number)
  return string.format("%.0f", number)
end

function bytes.tvb(raw, name)
  return ByteArray.new(raw, true):tvb(name)
end

function bytes.time(seconds)
  local whole = math.floor(seconds)
  return NSTime.new(whole, math.floor((seconds - whole) * 1e9))
end

-- A key for the packet's direction of its conversation, or for the reverse direction.
function bytes.direction(pinfo, is_reversed)
  local from = tostring(pinfo.src) .. ":" .. pinfo.src_port
  local to = tostring(pinfo.dst) .. ":" .. pinfo.dst_port
  return is_reversed and to .. ">" .. from or from .. ">" .. to
end

return bytes
