-- One HotStuff message, as docs/wire-format.md lays it out.
local bytes = require("bytes")
local summary = require("summary")
local traffic = require("traffic")
local protocol = require("hotstuff_fields")
local fields = protocol.fields
local TYPES = protocol.TYPES

local hotstuff = { VERSION = 1 }
local FIRST_CLIENT_TYPE = 32
local HASH_BYTES = 32

-- A cursor in a message. A malformed message raises a table, which Lua's own errors never are.
local Reader = {}
Reader.__index = Reader

-- Advances by `size` bytes, and returns their offset.
function Reader:skip(size)
  if self.offset + size > self.ending then
    error({ "it is cut short" })
  end
  self.offset = self.offset + size
  return self.offset - size
end

function Reader:field(tree, field, size)
  return tree:add(field, self.tvb(self:skip(size), size))
end

function Reader:number(tree, field, size)
  local item = self:field(tree, field, size)
  return bytes.uint(self.raw, self.offset - size, size), item
end

-- Reads length-prefixed bytes. Returns them, and their tree item unless they are empty.
function Reader:blob(tree, field)
  local size = bytes.uint(self.raw, self:skip(4), 4)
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

local function request_hash(reader, tree)
  reader:field(tree, fields.request_hash, HASH_BYTES)
end

local function requests(reader, tree)
  local form = reader:number(tree, fields.form, 1)
  if form > 1 then
    error({ "its block has an unknown form" })
  end
  return reader:list(tree, fields.requests, form == 1 and request or request_hash)
end

local function qc_reference(reader, tree)
  local view = reader:number(tree, fields.qc_view, 8)
  reader:field(tree, fields.qc_block, HASH_BYTES)
  return view
end

local function proof(reader, tree)
  local form = reader:number(tree, fields.signer_set, 1)
  if form > 2 then
    error({ "its certificate has an unknown form of signer set" })
  elseif form > 0 then
    local bitmap, item = reader:blob(tree, fields.signers)
    local field = form == 1 and fields.signer or fields.absent
    local label = form == 1 and "Signer: r" or "Absent: r"
    for replica = 0, math.min(8 * #bitmap, 4096) - 1 do
      if math.floor(bitmap:byte(math.floor(replica / 8) + 1) / 2 ^ (replica % 8)) % 2 == 1 then
        item:add(field, replica):set_generated():set_text(label .. replica)
      end
    end
  end
  reader:blob(tree, fields.signatures)
end

-- Reads a quorum certificate, and returns its view.
local function qc(reader, tree)
  local view = qc_reference(reader, tree)
  proof(reader, tree)
  return view
end

local function signed_timeout(reader, tree)
  local item = reader:field(tree, fields.timeout_signer, 2)
  reader:field(item, fields.timeout_view, 8)
  reader:field(item, fields.timeout_qc_view, 8)
  reader:blob(item, fields.timeout_signature)
end

local function checkpoint(reader, tree)
  local item = reader:field(tree, fields.height, 8)
  reader:field(item, fields.checkpoint_view, 8)
  reader:field(item, fields.checkpoint_block, HASH_BYTES)
  reader:field(item, fields.chain, HASH_BYTES)
  reader:list(item, fields.clients, function(_, clients)
    reader:list(reader:field(clients, fields.executed_below, 8), fields.ranges, function(_, ranges)
      reader:field(ranges, fields.range_start, 8)
      reader:field(ranges, fields.range_end, 8)
    end)
  end)
end

local function flag_view_change(tree, text)
  tree:add_proto_expert_info(protocol.experts.view_change, "View change: " .. text)
end

-- Each layout reads one type of message, from after its view if it begins with one, and may return
-- a detail for the Info column.
local layouts = { request = request, reminder = request }

function layouts.proposal(reader, tree, view)
  -- The block's own hash is not on the wire, so `hotstuff.block` is its parent's.
  tree:add(fields.block, reader.tvb(reader:skip(8 + HASH_BYTES) + 8, HASH_BYTES))
    :prepend_text("Parent ")
  reader.offset = reader.offset - 8 - HASH_BYTES
  qc_reference(reader, tree)
  local count = requests(reader, tree)
  proof(reader, tree)
  reader:blob(tree, fields.context)
  if reader:list(tree, fields.timeouts, signed_timeout) > 0 then
    flag_view_change(tree, "a timeout certificate opens " .. view)
  end
  reader:blob(tree, fields.signature)
  return count .. (count == 1 and " request" or " requests")
end

function layouts.vote(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  reader:field(tree, fields.attempt, 1)
  reader:blob(tree, fields.signature)
  reader:blob(tree, fields.offer)
end

layouts["sign-again"] = function(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  local attempt = reader:number(tree, fields.attempt, 1)
  reader:blob(tree, fields.context)
  return "attempt " .. attempt
end

-- An aggregate is not yet a quorum certificate, so it does not use the certificate's fields.
function layouts.aggregate(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  proof(reader, tree)
end

function layouts.nack(reader, tree)
  flag_view_change(tree, "a hidden lock on view " .. bytes.decimal(qc(reader, tree)))
end

layouts["no-commit"] = function(reader, tree)
  reader:list(tree, fields.claims, function(_, list)
    reader:field(reader:field(list, fields.claim_signer, 2), fields.difference, 8)
  end)
  reader:blob(tree, fields.signature)
end

function layouts.timeout(reader, tree, view)
  local has_certificate = reader:number(tree, fields.has_certificate, 1)
  if has_certificate > 1 then
    error({ "its flag is neither 0 nor 1" })
  elseif has_certificate == 1 then
    qc(reader, tree)
  end
  reader:blob(tree, fields.signature)
  flag_view_change(tree, "the sender timed out in " .. view)
end

layouts["new-view"] = function(reader, tree, view)
  qc(reader, tree)
  reader:blob(tree, fields.signature)
  flag_view_change(tree, "the sender enters " .. view)
end

function layouts.certificate(reader, tree)
  -- The message's view is the certificate's own, so it is read again.
  reader.offset = reader.offset - 8
  qc(reader, tree)
end

function layouts.fetch(reader, tree)
  reader:field(tree, fields.block, HASH_BYTES)
  reader:field(tree, fields.above, 8)
end

function layouts.blocks(reader, tree)
  return reader:list(tree, fields.blocks, function(_, list)
    local block = reader:field(list, fields.fetched_view, 8)
    reader:field(block, fields.parent_view, 8)
    reader:field(block, fields.parent, HASH_BYTES)
    requests(reader, block)
  end)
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

-- Reads a whole message, and returns its text for the Info column.
local function read(reader, tree)
  if reader:number(tree, fields.version, 1) ~= hotstuff.VERSION then
    error({ "its version is unknown" })
  end
  local kind = reader:number(tree, fields.type, 1)
  local name = TYPES[kind] or error({ "its type is unknown" })
  local has_view = kind < FIRST_CLIENT_TYPE and name ~= "blocks" and name ~= "checkpoints"
  local view = has_view and "view " .. bytes.decimal((reader:number(tree, fields.view, 8)))
  local detail = layouts[name](reader, tree, view)
  if reader.offset < reader.ending then
    error({ "there are bytes after it" })
  end
  return name .. (view and " " .. view or "") .. (detail and " (" .. detail .. ")" or "")
end

-- The bytes up to and including the first length prefix, for the types whose length follows.
local PREFIX_END = { vote = 47, timeout = 15, request = 16, reminder = 16, reply = 22 }

-- The length that the message at `offset` must have, if `raw` shows enough of it to tell.
function hotstuff.implied_length(raw, offset)
  local name = TYPES[raw:byte(offset + 2)]
  if name == "want" then
    return 10
  elseif name == "timeout" and raw:byte(offset + 11) ~= 0 then
    return nil
  end
  local fixed = PREFIX_END[name]
  local rest = fixed and bytes.uint(raw, offset + fixed - 4, 4)
  if name == "vote" and rest then
    fixed = fixed + rest + 4
    rest = bytes.uint(raw, offset + fixed - 4, 4)
  end
  return rest and fixed + rest
end

-- Whether the fields of requests and replies are needed. There may be 500,000 of them a second.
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
  if traffic.is_at(raw, offset, length) then
    return summary.add(traffic.message(tvb, raw, offset, length, tree), "Traffic")
  end
  local item = tree:add(protocol.proto, tvb(offset, length))
  item:add(fields.length, length):set_generated()
  local version, kind = raw:byte(offset + 1, offset + 2)
  if not wants_detail and version == hotstuff.VERSION and TYPES[kind] and kind >= FIRST_CLIENT_TYPE
    and hotstuff.implied_length(raw, offset) == length then
    item:add(fields.type, kind)
    return summary.add(TYPES[kind])
  end
  local reader = { tvb = tvb, raw = raw, offset = offset, ending = offset + length }
  local ok, text = pcall(read, setmetatable(reader, Reader), item)
  if not ok then
    local why = type(text) == "table" and text[1] or error(text)
    item:add_proto_expert_info(protocol.experts.malformed, "Malformed message: " .. why)
    text = "malformed"
  end
  item:append_text(": " .. text)
  summary.add(text)
end

-- For a transport that preserves message boundaries.
function hotstuff.whole(tvb, pinfo, tree)
  summary.begin()
  hotstuff.message(tvb, tvb:raw(), 0, tvb:len(), tree, hotstuff.wants_detail(tree))
  summary.show(pinfo)
end

return hotstuff
