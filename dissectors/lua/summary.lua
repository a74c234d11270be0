-- The Info column: all the messages of a frame, however many layers deliver them.
local summary = {}

local MAX_ENTRIES = 12
local entries = {}
local seen_messages = Field.new("hotstuff.type")
local seen_traffic = Field.new("traffic.type")

-- To be called before a frame's next messages are added to its tree.
function summary.begin()
  if not seen_messages() and not seen_traffic() then
    entries = {}
  end
end

-- Consecutive equal texts share an entry. `protocol` is for the Protocol column.
function summary.add(text, protocol)
  local last = entries[#entries]
  if last and last.text == text then
    last.count = last.count + 1
  else
    table.insert(entries, { text = text, count = 1, protocol = protocol })
  end
end

function summary.show(pinfo)
  local texts = {}
  for index = 1, math.min(#entries, MAX_ENTRIES) do
    local entry = entries[index]
    texts[index] = entry.count > 1 and entry.count .. " × " .. entry.text or entry.text
  end
  if #entries > 0 then
    pinfo.cols.protocol = entries[#entries].protocol or "HotStuff"
    pinfo.cols.info:clear_fence()
    pinfo.cols.info = table.concat(texts, ", ") .. (#entries > MAX_ENTRIES and ", …" or "") .. " "
    -- Otherwise QUIC and SCTP would overwrite it.
    pinfo.cols.info:fence()
  end
end

return summary
