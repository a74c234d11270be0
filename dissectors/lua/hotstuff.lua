-- One HotStuff message, as docs/wire-format.md lays it out.
local bytes = require("bytes")
local summary = require("summary")
local protocol = require("hotstuff_fields")
local fields, experts, TYPES = protocol.fields, protocol.experts, protocol.TYPES

local hotstuff = { VERSION = 1 }
local FIRST_CLIENT_TYPE = 32
local HASH_BYTES = 32

-- Goes through a message. Reading past its end raises a table, which Lua's own errors are not.
local Reader = {}
Reader.__index = Reader

function Reader:take(size)
  if self.offset + size > self.ending then
    error({ "it is cut short" })
  end
  self.offset = self.offset + size
  return self.offset - size
end

function Reader:field(tree, field, size)
  return tree:add(field, self.tvb(self:take(size), size))
end

function Reader:number(tree, field, size)
  local item = self:field(tree, field, size)
  return bytes.uint(self.raw, self.offset - size, size), item
end

-- A length, and so many bytes. Gives them, and their item unless there are none.
function Reader:blob(tree, field)
  local size = bytes.uint(self.raw, self:take(4), 4)
  local item = size > 0 and self:field(tree, field, size)
  return self.raw:sub(self.offset - size + 1, self.offset), item
end

function Reader:list(tree, field, read_item)
  local count, item = self:number(tree, field, 4)
  for _ = 1, count do
    read_item(self, item)
  end
  return count
end

local function request(reader, tree)
  reader:field(tree, fields.client, 2)
  reader:field(tree, fields.sequence, 8)
  reader:blob(tree, fields.payload)
end

local function requests(reader, tree)
  local form = reader:number(tree, fields.form, 1)
  if form > 1 then
    error({ "its block has an unknown form" })
  end
  return reader:list(tree, fields.requests, form == 1 and request or function(_, list)
    reader:field(list, fields.request_hash, HASH_BYTES)
  end)
end

local function certified(reader, tree)
  local view = reader:number(tree, fields.certified_view, 8)
  reader:field(tree, fields.certified_block, HASH_BYTES)
  return view
end

local function proof(reader, tree)
  local roll = reader:number(tree, fields.roll, 1)
  if roll > 2 then
    error({ "its certificate has an unknown roll" })
  elseif roll > 0 then
    local bitmap, item = reader:blob(tree, fields.signers)
    local field, label = fields.signer, "Signer: r"
    if roll == 2 then
      field, label = fields.absent, "Absent: r"
    end
    for replica = 0, math.min(8 * #bitmap, 4096) - 1 do
      if math.floor(bitmap:byte(math.floor(replica / 8) + 1) / 2 ^ (replica % 8)) % 2 == 1 then
        item:add(field, replica):set_generated():set_text(label .. replica)
      end
    end
  end
  reader:blob(tree, fields.signatures)
end

local function signed_timeout(reader, tree)
  local item = reader:field(tree, fields.timeout_signer, 2)
  reader:field(item, fields.timeout_view, 8)
  reader:field(item, fields.timeout_certified, 8)
  reader:blob(item, fields.timeout_signature)
end

local function view(reader, tree)
  return "view " .. bytes.decimal((reader:number(tree, fields.view, 8)))
end

local function checkpoint(reader, tree)
  local _, item = reader:number(tree, fields.height, 8)
  reader:field(item, fields.checkpoint_view, 8)
  reader:field(item, fields.checkpoint_block, HASH_BYTES)
  reader:field(item, fields.chain, HASH_BYTES)
  reader:list(item, fields.clients, function(_, clients)
    reader:list(reader:field(clients, fields.mark, 8), fields.ranges, function(_, ranges)
      reader:field(ranges, fields.range_start, 8)
      reader:field(ranges, fields.range_end, 8)
    end)
  end)
end

-- Each reads the fields of one type of message, and may say more about it.
local layouts = { request = request, reminder = request }

function layouts.proposal(reader, tree)
  local text = view(reader, tree)
  -- Its own hash is not on the wire, so it is known by the block that it certifies.
  tree:add(fields.block, reader.tvb(reader:take(8 + HASH_BYTES) + 8, HASH_BYTES))
    :prepend_text("Parent ")
  reader.offset = reader.offset - 8 - HASH_BYTES
  certified(reader, tree)
  local count = requests(reader, tree)
  proof(reader, tree)
  reader:blob(tree, fields.context)
  if reader:list(tree, fields.timeouts, signed_timeout) > 0 then
    tree:add_proto_expert_info(experts.view_change, "View change: timeouts open " .. text)
  end
  reader:blob(tree, fields.signature)
  return text .. " (" .. count .. (count == 1 and " request)" or " requests)")
end

function layouts.vote(reader, tree)
  local text = view(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  reader:field(tree, fields.attempt, 1)
  reader:blob(tree, fields.signature)
  reader:blob(tree, fields.offer)
  return text
end

layouts["sign-again"] = function(reader, tree)
  local text = view(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  local attempt = reader:number(tree, fields.attempt, 1)
  reader:blob(tree, fields.context)
  return text .. " (attempt " .. attempt .. ")"
end

-- It is no certificate yet, so it has none of their fields for the view and the block.
function layouts.aggregate(reader, tree)
  local text = view(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  proof(reader, tree)
  return text
end

function layouts.nack(reader, tree)
  local text = view(reader, tree)
  local lock = bytes.decimal(certified(reader, tree))
  proof(reader, tree)
  tree:add_proto_expert_info(experts.view_change, "View change: a hidden lock on view " .. lock)
  return text
end

layouts["no-commit"] = function(reader, tree)
  local text = view(reader, tree)
  reader:list(tree, fields.claims, function(_, list)
    reader:field(reader:field(list, fields.claim_signer, 2), fields.difference, 8)
  end)
  reader:blob(tree, fields.signature)
  return text
end

function layouts.timeout(reader, tree)
  local text = view(reader, tree)
  local has_certificate = reader:number(tree, fields.has_certificate, 1)
  if has_certificate > 1 then
    error({ "its flag is neither 0 nor 1" })
  elseif has_certificate == 1 then
    certified(reader, tree)
    proof(reader, tree)
  end
  reader:blob(tree, fields.signature)
  tree:add_proto_expert_info(experts.view_change, "View change: the sender gives up on " .. text)
  return text
end

layouts["new-view"] = function(reader, tree)
  local text = view(reader, tree)
  certified(reader, tree)
  proof(reader, tree)
  reader:blob(tree, fields.signature)
  tree:add_proto_expert_info(experts.view_change, "View change: the sender enters " .. text)
  return text
end

function layouts.certificate(reader, tree)
  local text = view(reader, tree)
  reader.offset = reader.offset - 8
  certified(reader, tree)
  proof(reader, tree)
  return text
end

function layouts.fetch(reader, tree)
  local text = view(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  reader:field(tree, fields.above, 8)
  return text
end

function layouts.blocks(reader, tree)
  return "(" .. reader:list(tree, fields.blocks, function(_, list)
    local block = reader:field(list, fields.fetched_view, 8)
    reader:field(block, fields.parent_view, 8)
    reader:field(block, fields.parent, HASH_BYTES)
    requests(reader, block)
  end) .. ")"
end

function layouts.checkpoints(reader, tree)
  reader:list(tree, fields.checkpoints, checkpoint)
  reader:blob(tree, fields.signature)
end

function layouts.reply(reader, tree)
  reader:field(tree, fields.sequence, 8)
  reader:field(tree, fields.outcome, 8)
  reader:blob(tree, fields.payload)
end

function layouts.want(reader, tree)
  reader:field(tree, fields.sequence, 8)
end

local function read(reader, tree)
  if reader:number(tree, fields.version, 1) ~= hotstuff.VERSION then
    error({ "its version is unknown" })
  end
  local name = TYPES[reader:number(tree, fields.type, 1)] or error({ "its type is unknown" })
  local more = layouts[name](reader, tree)
  if reader.offset < reader.ending then
    error({ "there are bytes after it" })
  end
  return more and name .. " " .. more or name
end

-- The length that the message at `offset` must have, if `raw` shows enough of it to tell.
function hotstuff.implied_length(raw, offset)
  local kind = raw:byte(offset + 2)
  if kind == 35 then
    return 10
  end
  local fixed = ({ [2] = 47, [32] = 16, [33] = 16, [34] = 22 })[kind]
  if kind == 3 and raw:byte(offset + 11) == 0 then
    fixed = 15
  end
  local rest = fixed and bytes.uint(raw, offset + fixed - 4, 4)
  if kind == 2 and rest then
    fixed = fixed + rest + 4
    rest = bytes.uint(raw, offset + fixed - 4, 4)
  end
  return rest and fixed + rest
end

-- Whether anyone looks into requests and replies, of which a second can have half a million.
function hotstuff.wants_detail(tree)
  if not protocol.proto.prefs.client_details then
    return false
  end
  for _, name in ipairs({ "version", "client", "sequence", "outcome", "payload" }) do
    if tree:referenced(fields[name]) then
      return true
    end
  end
  return false
end

-- Dissects the `length` bytes at `offset` of `tvb`, all of which `raw` holds too.
function hotstuff.message(tvb, raw, offset, length, tree, wants_detail)
  local item = tree:add(protocol.proto, tvb(offset, length))
  item:add(fields.length, length):set_generated()
  local version, kind = raw:byte(offset + 1, offset + 2)
  if not wants_detail and version == hotstuff.VERSION and TYPES[kind] and kind >= FIRST_CLIENT_TYPE
    and hotstuff.implied_length(raw, offset) == length then
    item:add(fields.type, kind)
    return summary.add(TYPES[kind])
  end
  local reader = { tvb = tvb, raw = raw, offset = offset, ending = offset + length }
  local is_sound, text = pcall(read, setmetatable(reader, Reader), item)
  if not is_sound then
    local why = type(text) == "table" and text[1] or error(text)
    item:add_proto_expert_info(experts.malformed, "Malformed message: " .. why)
    text = "malformed"
  end
  item:append_text(": " .. text)
  summary.add(text)
end

-- For a transport that keeps the boundaries of messages.
function hotstuff.whole(tvb, pinfo, tree)
  summary.begin()
  hotstuff.message(tvb, tvb:raw(), 0, tvb:len(), tree, hotstuff.wants_detail(tree))
  summary.show(pinfo)
end

return hotstuff
