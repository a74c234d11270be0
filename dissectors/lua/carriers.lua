-- Tells Wireshark where the lab's protocols are found.
local bytes = require("bytes")
local hotstuff = require("hotstuff")
local hotstuff_proto = require("hotstuff_fields").proto
local reassembly = require("reassembly")
local rudp = require("rudp")
local rudp_proto = require("rudp_fields").proto
local rudp_sessions = require("rudp_sessions")
local stream = require("stream")

local ALPN = "transport-lab/1"
local PORTS = "28700-28701"
local MESSAGE_PPID = 0x544c4142
local TLS_PPID = 0x544c4153
local TLS_HEADER_BYTES = 5

local tls = Dissector.get("tls")
local tcp_stream, tcp_offset = Field.new("tcp.stream"), Field.new("tcp.seq")
local quic_connection = Field.new("quic.connection.number")
local quic_stream = Field.new("quic.stream.stream_id")
local quic_packet = Field.new("quic.packet_number")
local quic_has_offset, quic_offset = Field.new("quic.stream.off"), Field.new("quic.stream.offset")

-- A frame can have a field many times, of which the one in hand is the last in the tree.
local function latest(field)
  local all = { field() }
  return all[#all] and all[#all].value
end

-- Each carrier gets a protocol of its own, since Lua allows each but one dissector.
local function carrier(name, description, dissect)
  local proto = Proto("hotstuff_" .. name, "HotStuff " .. description .. " (transport-lab)")
  proto.dissector = dissect
  return proto
end

function hotstuff_proto.init()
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

-- Hands TLS its whole records, and plain messages on. It answers as `stream.messages` does.
local function records_or_messages(tvb, pinfo, tree)
  local raw, whole = tvb:raw(), 0
  if not raw:find("^[\20-\23]\3[\1-\4]") then
    return stream.messages(tvb, pinfo, tree)
  end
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
  local piece = { stream = name, offset = latest(tcp_offset) or 0, is_tcp = true }
  return reassembly.feed(piece, tvb, pinfo, tree, records_or_messages)
end

local function on_quic(tvb, pinfo, tree)
  local name = tostring(latest(quic_connection)) .. " " .. bytes.direction(pinfo)
    .. " " .. tostring(latest(quic_stream))
  local offset = latest(quic_has_offset) and latest(quic_offset):tonumber() or 0
  local packet = tonumber(tostring(latest(quic_packet)))
  local piece = { stream = name, offset = offset, packet = packet }
  return reassembly.feed(piece, tvb, pinfo, tree, stream.messages)
end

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
DissectorTable.get("udp.port"):add_for_decode_as(rudp_proto)
