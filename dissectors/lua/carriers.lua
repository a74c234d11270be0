-- Registers the dissectors on the protocols that carry them.
local bytes = require("bytes")
local hotstuff = require("hotstuff")
local hotstuff_proto = require("hotstuff_fields").proto
local reassembly = require("reassembly")
local rudp = require("rudp")
local rudp_proto = require("rudp_fields").proto
local rudp_sessions = require("rudp_sessions")
local stream = require("stream")
local traffic = require("traffic")

local ALPN = "transport-lab/1"
local PORTS = "28700-28701"
local MESSAGE_PPID = 0x544c4142
local TLS_PPID = 0x544c4153
local PART_PPID = 0x544c412b
local LAST_PART_PPID = 0x544c412e
local TLS_HEADER_BYTES = 5
local TLS_RECORD = "^[\20-\23]\3[\1-\4]"

local tls = Dissector.get("tls")
local tcp_stream = Field.new("tcp.stream")
local tcp_offset = Field.new("tcp.seq")
local quic_connection = Field.new("quic.connection.number")
local quic_stream = Field.new("quic.stream.stream_id")
local quic_packet = Field.new("quic.packet_number")
local quic_datagram = Field.new("quic.dg")
local quic_has_offset = Field.new("quic.stream.off")
local quic_offset = Field.new("quic.stream.offset")

-- A frame can have a field many times, and the current one is the last in the tree.
local function latest(field)
  local all = { field() }
  return all[#all] and all[#all].value
end

-- Each carrier gets a protocol of its own, since a Lua protocol has only one dissector.
local function carrier(name, description, dissect)
  local proto = Proto("hotstuff_" .. name, "HotStuff " .. description .. " (transport-lab)")
  proto.dissector = dissect
  return proto
end

-- The parts so far of a long SCTP message, by direction; and each whole one, by its last frame.
local parts, joined = {}, {}

function hotstuff_proto.init()
  parts, joined = {}, {}
  reassembly.reset()
  rudp_sessions.reset()
end

function hotstuff_proto.dissector(tvb, pinfo, tree)
  hotstuff.whole(tvb, pinfo, tree)
  return tvb:len()
end

function rudp_proto.dissector(tvb, pinfo, tree)
  return rudp.dissect(tvb, pinfo, tree, true)
end

-- Dissects whole TLS records, or else plain messages. Returns as `stream.messages` does.
local function records_or_messages(tvb, pinfo, tree)
  local raw = tvb:raw()
  if not raw:find(TLS_RECORD) then
    return stream.messages(tvb, pinfo, tree)
  end
  local whole = 0
  local function record_bytes()
    return TLS_HEADER_BYTES + (bytes.uint(raw, whole + 3, 2) or 0)
  end
  while whole + record_bytes() <= #raw do
    whole = whole + record_bytes()
  end
  if whole > 0 then
    tls:call(tvb(0, whole):tvb(), pinfo, tree)
  end
  return whole < #raw and whole or nil, whole + record_bytes() - #raw
end

local function dissect_tcp(tvb, pinfo, tree)
  local name = tostring(latest(tcp_stream)) .. " " .. bytes.direction(pinfo)
  local segment = { stream = name, offset = latest(tcp_offset) or 0, is_tcp = true }
  return reassembly.feed(segment, tvb, pinfo, tree, records_or_messages)
end

local function on_quic(tvb, pinfo, tree)
  local name = tostring(latest(quic_connection)) .. " " .. bytes.direction(pinfo)
    .. " " .. tostring(latest(quic_stream))
  local offset = latest(quic_has_offset) and latest(quic_offset):tonumber() or 0
  local packet = tonumber(tostring(latest(quic_packet)))
  local segment = { stream = name, offset = offset, packet = packet }
  return reassembly.feed(segment, tvb, pinfo, tree, stream.messages)
end

local function on_sctp_part(tvb, pinfo)
  if not pinfo.visited then
    local direction = bytes.direction(pinfo)
    parts[direction] = parts[direction] or {}
    table.insert(parts[direction], tvb:raw())
  end
  return tvb:len()
end

local function on_last_sctp_part(tvb, pinfo, tree)
  local direction = bytes.direction(pinfo)
  if not pinfo.visited and parts[direction] then
    joined[pinfo.number] = table.concat(parts[direction]) .. tvb:raw()
    parts[direction] = nil
  end
  local raw = joined[pinfo.number]
  if raw then
    local whole = ByteArray.new(raw, true):tvb("Joined parts")
    if raw:find(TLS_RECORD) then
      tls:call(whole, pinfo, tree)
    else
      hotstuff.whole(whole, pinfo, tree)
    end
  end
  return tvb:len()
end

-- Wireshark 4.0 hands QUIC's datagrams to no dissector, so they are picked up afterwards.
local function after_quic(_, pinfo, tree)
  local dissected = 0
  for _, datagram in ipairs({ quic_datagram() }) do
    local tvb = datagram.len > 0 and datagram.range:tvb()
    if tvb and traffic.is_at(tvb:raw(), 0, tvb:len()) then
      hotstuff.whole(tvb, pinfo, tree)
      dissected = dissected + datagram.len
    end
  end
  return dissected
end

register_postdissector(carrier("datagram", "in QUIC datagrams", after_quic))

local on_tcp = carrier("tcp", "on TCP", dissect_tcp)

on_tcp:register_heuristic("tcp", function(tvb, pinfo, tree)
  if not stream.is_recognised(tvb:raw()) then
    return false
  end
  pinfo.conversation = on_tcp
  dissect_tcp(tvb, pinfo, tree)
  return true
end)

rudp_proto:register_heuristic("udp", function(tvb, pinfo, tree)
  return rudp.dissect(tvb, pinfo, tree, false) > 0
end)

DissectorTable.get("tcp.port"):add(PORTS, on_tcp)
DissectorTable.get("tls.alpn"):add(ALPN, carrier("tls", "in TLS", stream.dissect))
DissectorTable.get("quic.proto"):add(ALPN, carrier("quic", "on QUIC", on_quic))
DissectorTable.get("dtls.alpn"):add(ALPN, rudp_proto)
DissectorTable.get("sctp.ppi"):add(MESSAGE_PPID, hotstuff_proto)
DissectorTable.get("sctp.ppi"):add(TLS_PPID, tls)
DissectorTable.get("sctp.ppi"):add(PART_PPID, carrier("part", "in parts", on_sctp_part))
DissectorTable.get("sctp.ppi"):add(LAST_PART_PPID, carrier("joined", "joined", on_last_sctp_part))
DissectorTable.get("udp.port"):add_for_decode_as(rudp_proto)
