-- What is known of a reader, as the MessagePack of a `ReaderContext`, and the length of their history.
-- An unknown reader has no keys. A note is MessagePack already. `ERASING` in histories.py voids the others.
local function context_of(time, history_key, notes_key, max_history)
  local history = history_key and redis.call('ZRANGE', history_key, -max_history, -1, 'WITHSCORES') or {}
  local notes, packed_notes = notes_key and redis.call('HGETALL', notes_key) or {}, ''
  for at = 1, #notes, 2 do
    if notes[at] == '_erasing' then
      packed_notes, notes = '', {}
      break
    end
    packed_notes = packed_notes .. cmsgpack.pack(notes[at]) .. notes[at + 1]
  end
  local length, packed_history = #history / 2, #history > 0 and cmsgpack.pack(unpack(history)) or ''
  -- An array of three: a 64-bit integer and two maps.
  local layout = '>B Bi8 BI2c0 BI2c0'
  return struct.pack(layout, 0x93, 0xd3, time, 0xde, length, packed_history, 0xde, #notes / 2, packed_notes), length
end
