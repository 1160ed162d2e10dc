-- Shared state. A table's entry is "EXPIRY VALUE", with 0 for never.

local function live_value(name, field, entry)
  if not entry then return cjson.null end
  local expiry, value = entry:match('^(%S+) (.*)$')
  if expiry == '0' or (tonumber(expiry or '') or 0) > now then return value end
  call('HDEL', key('table', name), field)
  return cjson.null
end

function operations.read()
  local found, name = {}, input.table
  local fields = input.keys ~= cjson.null and input.keys or call('HKEYS', key('table', name))
  for i, entry in ipairs(get_many(key('table', name), fields)) do
    local value = live_value(name, fields[i], entry)
    if value ~= cjson.null then table.insert(found, {fields[i], value}) end
  end
  return found
end

function operations.swap()
  local current = live_value(input.table, input.key, call('HGET', key('table', input.table), input.key))
  if current ~= input.old and current ~= input.new then return 0 end
  if input.new == cjson.null then
    call('HDEL', key('table', input.table), input.key)
  else
    local expiry = input.seconds == cjson.null and 0 or now + input.seconds
    call('HSET', key('table', input.table), input.key, expiry .. ' ' .. input.new)
  end
  return 1
end

function operations.counts() return call('HGETALL', key('counts')) end
