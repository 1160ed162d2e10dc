-- Shared state. A table's entry is "0 VALUE", or "EXPIRY/SECONDS VALUE" if it runs out.

local function set_entry(name, field, value, seconds)
  local expiry = seconds and (now + seconds) .. '/' .. seconds or '0'
  call('HSET', key('table', name), field, expiry .. ' ' .. value)
end

local function live_value(name, field, entry)
  if not entry then return cjson.null end
  local expiry, seconds, value = entry:match('^([^ /]+)/?(%S*) (.*)$')
  if expiry == '0' then return value end
  expiry, seconds = tonumber(expiry or '') or 0, tonumber(seconds or '')
  -- Written in the future, so the clock has been set back.
  if seconds and expiry > now + seconds + 1 then set_entry(name, field, value, seconds) end
  if expiry > now then return value end
  call('HDEL', key('table', name), field)
  return cjson.null
end

local function value_of(name, field) return live_value(name, field, call('HGET', key('table', name), field)) end

local function entries_of(name, fields)
  local found = {}
  fields = fields or call('HKEYS', key('table', name))
  for i, entry in ipairs(get_many(key('table', name), fields)) do
    local value = live_value(name, fields[i], entry)
    if value ~= cjson.null then table.insert(found, {fields[i], value}) end
  end
  return found
end

-- A table that an earlier release wrote has version 0, and one that never existed has none.
local function version_of(name)
  local version = value_of('versions', name)
  if version ~= cjson.null and tonumber(version) then return version end
  return call('EXISTS', key('table', name)) == 1 and '0' or nil
end

function operations.read() return entries_of(input.table, input.keys ~= cjson.null and input.keys or nil) end

function operations.swap()
  local current = value_of(input.table, input.key)
  if current ~= input.old and current ~= input.new then return 0 end
  if input.new == cjson.null then
    call('HDEL', key('table', input.table), input.key)
  else
    set_entry(input.table, input.key, input.new, tonumber(input.seconds))
  end
  if input.lasting and current ~= input.new then
    local later = math.max(now, tonumber(version_of(input.table) or 0) + 0.001)
    set_entry('versions', input.table, string.format('%.6f', later))
  end
  return 1
end

-- The tables whose versions differ from the known ones, each with its version and entries.
function operations.changed()
  local changed = {}
  for name, known in pairs(input.known) do
    local version = version_of(name)
    if (tonumber(known) or -1) > tonumber(version or -1) then return JOIN_FIRST end  -- an old snapshot
    if version and version ~= known then table.insert(changed, {name, version, entries_of(name)}) end
  end
  return changed
end

-- A new ending of the generation makes all other clients join again.
-- Returns the generation, and the tables that it has taken from the client's copy.
function operations.join()
  call('SET', key('generation'), input.new, 'NX')
  if not call('GET', key('generation')):find(input.ending, 1, true) then
    call('APPEND', key('generation'), input.ending)
  end
  call('SET', key('format'), input.format)
  local restored = {}
  for name, copy in pairs(input.tables) do
    if (tonumber(copy.version) or -1) > tonumber(version_of(name) or -1) then
      call('DEL', key('table', name))
      for field, value in pairs(copy.entries) do set_entry(name, field, value) end
      set_entry('versions', name, copy.version)
      table.insert(restored, name)
    end
  end
  return {call('GET', key('generation')), restored}
end
