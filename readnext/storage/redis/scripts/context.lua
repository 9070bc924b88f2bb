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
  -- An array of three: a 64-bit integer and two maps. The history's is its flat array under another header.
  local length = #history / 2
  return struct.pack('>BBi8BI2', 0x93, 0xd3, time, 0xde, length) .. cmsgpack.pack(history):sub(#history < 16 and 2 or 4)
    .. struct.pack('>BI2', 0xde, #notes / 2) .. packed_notes, length
end
