-- Wireshark 4.0 has Lua 5.2, and later versions 5.3 or 5.4.
std = "min"
max_line_length = 100
read_globals = {
  "ByteArray", "DESEGMENT_ONE_MORE_SEGMENT", "Dissector", "DissectorTable", "Field", "NSTime",
  "Pref", "Proto", "ProtoExpert", "ProtoField", "base", "expert", "frametype", "register_postdissector",
}
