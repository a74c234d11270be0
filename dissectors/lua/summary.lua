-- The Info column: what all the messages of a frame are, however many layers deliver them.
local summary = {}

local MOST_PARTS = 12
local parts, counts = {}, {}
local seen_messages = Field.new("hotstuff.type")

-- To be called before a frame's next messages are added to its tree.
function summary.begin()
  if not seen_messages() then
    parts, counts = {}, {}
  end
end

-- Equal texts in a row are counted.
function summary.add(text)
  if parts[#parts] == text then
    counts[#parts] = counts[#parts] + 1
  else
    parts[#parts + 1], counts[#parts + 1] = text, 1
  end
end

function summary.show(pinfo)
  local texts = {}
  for index = 1, math.min(#parts, MOST_PARTS) do
    texts[index] = counts[index] > 1 and counts[index] .. " × " .. parts[index] or parts[index]
  end
  if #parts > 0 then
    pinfo.cols.protocol = "HotStuff"
    pinfo.cols.info:clear_fence()
    pinfo.cols.info = table.concat(texts, ", ") .. (#parts > MOST_PARTS and ", …" or "") .. " "
    -- Or QUIC and SCTP would write over it.
    pinfo.cols.info:fence()
  end
end

return summary
