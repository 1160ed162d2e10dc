-- The Redis store's operations. ARGV holds the operation's name, then its arguments as JSON.
-- Lua has no rollback, so each operation checks before it writes. Ids and payloads stay strings,
-- because cjson rounds long numbers.
--
-- Keys, after "backchat:":
--   tickets         stream: one entry for each chat with waiting messages
--   ticket-of       hash: chat -> its entry in the stream
--   waiting:CHAT    list of messages
--   history:CHAT    list of exchanges
--   oldest          sorted set: chat -> when its oldest exchange took place
--   outbox:CHAT     list of replies
--   unsent:ACCOUNT  sorted set: chat -> since when it has waited for its turn to be sent to
--   held:ACCOUNT    hash: how many messages are `waiting`, and how many replies `unsent`
--   in-use          sorted set, by name: the chats that hold anything, for finding a room's
--   chats:AUTHOR    set: the chats that may hold this person's words
--   authors         sorted set: author -> when they last wrote, for pruning those sets
--   seen:ROOM:ID, counts, bell:NAME, table:NAME, format

local call, input = redis.call, cjson.decode(ARGV[2])
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6

local function key(...) return table.concat({'backchat', ...}, ':') end
local function account_of(chat) return chat:match('^[^:]*:[^:]*') end
local function room_of(chat) return chat:match('^[^:]*:[^:]*:[^:]*') end

-- What the operations need of a record. A damaged one is nobody's, and long overdue.
local function decode(payload)
  local ok, record = pcall(cjson.decode, payload)
  if not ok or type(record) ~= 'table' then record = {} end
  return {
    id = record.id,
    author = type(record.author) == 'string' and record.author or '',
    at = tonumber(record.at) or 0,
    covers = tonumber(record.covers) or 0,
  }
end

local LISTS = {'waiting', 'history', 'outbox'}

-- XACK is the fence, whoever sends it, so all workers share one consumer and none is left behind.
local TICKETS, GROUP, CONSUMER = key('tickets'), 'workers', 'worker'

local function ensure_group()
  if call('EXISTS', TICKETS) == 0 then call('XGROUP', 'CREATE', TICKETS, GROUP, 0, 'MKSTREAM') end
end

local function count(name, n)
  if n > 0 then call('HINCRBY', key('counts'), name, n) end
end

local function hold(chat, kind, n)
  if n ~= 0 then call('HINCRBY', key('held', account_of(chat)), kind, n) end
end

local function depth(account)
  local held = call('HMGET', key('held', account), 'waiting', 'unsent')
  return tonumber(held[1] or 0), tonumber(held[2] or 0)
end

local function index_use(chat)
  if call('EXISTS', key('waiting', chat), key('history', chat), key('outbox', chat)) > 0 then
    call('ZADD', key('in-use'), 0, chat)
  else
    call('ZREM', key('in-use'), chat)
  end
end

local function chats_in(scope)  -- a semicolon sorts right after a colon
  return call('ZRANGEBYLEX', key('in-use'), '[' .. scope .. ':', '(' .. scope .. ';')
end

local function is_full(chat, chat_limit, bot_limit)
  local waiting, unsent = depth(account_of(chat))
  return call('LLEN', key('waiting', chat)) + call('LLEN', key('outbox', chat)) >= chat_limit
    or waiting + unsent >= bot_limit
end

local function is_new(chat, id)
  return call('SET', key('seen', room_of(chat), id), '', 'NX', 'EX', input.seen_seconds)
end

local function ring(bell)
  if call('EXISTS', key('bell', bell)) == 0 then call('RPUSH', key('bell', bell), '') end
end

local function issue_ticket(chat)
  if call('HEXISTS', key('ticket-of'), chat) == 0 and call('EXISTS', key('waiting', chat)) == 1 then
    call('HSET', key('ticket-of'), chat, call('XADD', TICKETS, '*', 'chat', chat))
    ring('work')
  end
end

local function drop_ticket(chat, ticket)
  call('XDEL', TICKETS, ticket)
  call('HDEL', key('ticket-of'), chat)
end

local function add_reply(chat, reply)
  call('RPUSH', key('outbox', chat), reply)
  call('ZADD', key('unsent', account_of(chat)), 'NX', now, chat)
  hold(chat, 'unsent', 1)
  index_use(chat)
  ring(account_of(chat))
end

local function requeue_outbox(chat)
  if call('EXISTS', key('outbox', chat)) == 1 then
    call('ZADD', key('unsent', account_of(chat)), now, chat)
  else
    call('ZREM', key('unsent', account_of(chat)), chat)
  end
end

local function index_history(chat)
  local first = call('LINDEX', key('history', chat), 0)
  if first then
    call('ZADD', key('oldest'), decode(first).at, chat)
  else
    call('ZREM', key('oldest'), chat)
  end
end

local function remove_where(list, matches)
  local removed = {}
  for _, payload in ipairs(call('LRANGE', list, 0, -1)) do
    local record = decode(payload)
    if matches(record) then
      call('LREM', list, 1, payload)
      table.insert(removed, record)
    end
  end
  return removed
end

local function void_ticket(chat)
  local ticket = call('HGET', key('ticket-of'), chat)
  if ticket then
    call('XACK', TICKETS, GROUP, ticket)
    drop_ticket(chat, ticket)
  end
end

local function reindex(chat)
  index_history(chat)
  index_use(chat)
  requeue_outbox(chat)
  issue_ticket(chat)
end

local function note_author(chat, author)
  call('SADD', key('chats', author), chat)
  call('ZADD', key('authors'), now, author)
end

local function everything() return true end

local function erase(chat, matches)
  void_ticket(chat)
  remove_where(key('history', chat), matches)
  local messages = remove_where(key('waiting', chat), matches)
  local replies = remove_where(key('outbox', chat), function(r) return r.covers > 0 and matches(r) end)
  count('erased', #messages)
  for _, reply in ipairs(replies) do count('erased', reply.covers) end
  hold(chat, 'waiting', -#messages)
  hold(chat, 'unsent', -#replies)
  reindex(chat)
end

-- A table's entry is "EXPIRY VALUE", with 0 for never.
local function live_value(name, field)
  local expiry, value = (call('HGET', key('table', name), field) or ''):match('^(%S+) (.*)$')
  if expiry and (expiry == '0' or tonumber(expiry) > now) then return value end
  if expiry then call('HDEL', key('table', name), field) end
  return cjson.null
end

local operations = {}

function operations.accept()
  ensure_group()
  local verdicts = {}
  for i, m in ipairs(input.messages) do
    if not is_new(m.chat, m.id) then
      verdicts[i] = 'duplicate'
    elseif m.refused or is_full(m.chat, input.chat_limit, input.bot_limit) then
      verdicts[i] = 'busy'
      count('received', 1)
      count('busy', 1)
    else
      verdicts[i] = 'accepted'
      count('received', 1)
      call('RPUSH', key('waiting', m.chat), m.payload)
      note_author(m.chat, m.author)
      hold(m.chat, 'waiting', 1)
      index_use(m.chat)
      issue_ticket(m.chat)
    end
  end
  return verdicts
end

function operations.claim()
  ensure_group()
  local jobs = {}
  local function add(entry, attempt)
    local chat = entry[2][2]
    local waiting, history = key('waiting', chat), key('history', chat)
    if call('EXISTS', waiting) == 0 then return void_ticket(chat) end  -- evicted
    table.insert(jobs, {entry[1], chat, attempt, call('LRANGE', waiting, 0, -1), call('LRANGE', history, 0, -1)})
  end
  for _, overdue in ipairs(call('XPENDING', TICKETS, GROUP, 'IDLE', input.takeover_ms, '-', '+', input.count)) do
    add(call('XCLAIM', TICKETS, GROUP, CONSUMER, 0, overdue[1])[1], overdue[4] + 1)
  end
  if #jobs < input.count then
    local fresh = call('XREADGROUP', 'GROUP', GROUP, CONSUMER, 'COUNT', input.count - #jobs, 'STREAMS', TICKETS, '>')
    for _, entry in ipairs(fresh and fresh[1][2] or {}) do add(entry, 1) end
  end
  if #jobs == input.count then ring('work') end  -- there may be enough for another worker
  return jobs
end

function operations.reissue()
  for _, job in ipairs(input.jobs) do
    if call('HGET', key('ticket-of'), job.chat) == job.ticket then
      void_ticket(job.chat)
      issue_ticket(job.chat)
    end
  end
end

function operations.commit()
  ensure_group()
  local results = {}
  for i, c in ipairs(input.commits) do
    results[i] = call('XACK', TICKETS, GROUP, c.ticket)
    if results[i] == 1 then
      drop_ticket(c.chat, c.ticket)
      call('LTRIM', key('waiting', c.chat), c.consumed, -1)
      hold(c.chat, 'waiting', -c.consumed)
      if c.outcome ~= cjson.null then count(c.outcome, c.consumed) end
      if c.replaces ~= cjson.null then call('LREM', key('history', c.chat), -1, c.replaces) end
      if c.exchange ~= cjson.null then
        call('RPUSH', key('history', c.chat), c.exchange)
        call('LTRIM', key('history', c.chat), -input.history_exchanges, -1)
        index_history(c.chat)
      end
      add_reply(c.chat, c.reply)
      issue_ticket(c.chat)
    end
  end
  return results
end

function operations.post()
  if is_new(input.chat, input.id) and not is_full(input.chat, input.chat_limit, input.bot_limit) then
    add_reply(input.chat, input.reply)
  end
end

function operations.seen() return call('EXISTS', key('seen', room_of(input.chat), input.id)) end

function operations.outbox()
  local skip, heads = {}, {}
  for _, chat in ipairs(input.skip) do skip[chat] = true end
  for _, chat in ipairs(call('ZRANGE', key('unsent', input.account), 0, #input.skip + input.count)) do
    if call('EXISTS', key('outbox', chat)) == 0 then  -- evicted
      requeue_outbox(chat)
    elseif not skip[chat] and #heads < input.count then
      table.insert(heads, {chat, call('LINDEX', key('outbox', chat), 0)})
    end
  end
  return heads
end

function operations.settle()
  for _, r in ipairs(input.results) do
    local head = call('LINDEX', key('outbox', r.chat), 0)
    if head and (decode(head).id == r.id or redis.sha1hex(head) == r.id) then
      call('LPOP', key('outbox', r.chat))
      count(r.outcome, r.covers)
      hold(r.chat, 'unsent', -1)
      index_use(r.chat)
      requeue_outbox(r.chat)
    end
  end
end

function operations.reset() erase(input.chat, everything) end

function operations.clear()
  for _, chat in ipairs(chats_in(input.scope)) do erase(chat, everything) end
end

function operations.move()
  for _, old in ipairs(chats_in(input.old)) do
    local new = input.new .. old:sub(#input.old + 1)
    void_ticket(old)
    void_ticket(new)
    for _, list in ipairs(LISTS) do
      for _ = 1, call('LLEN', key(list, old)) do
        note_author(new, decode(call('RPOPLPUSH', key(list, old), key(list, new))).author)
      end
    end
    reindex(old)
    reindex(new)
  end
end

function operations.oldest_waiting()
  local heads = {}
  for _, entry in ipairs(call('XRANGE', TICKETS, '-', '+', 'COUNT', input.count)) do
    local chat = entry[2][2]
    if account_of(chat) == input.account and call('EXISTS', key('waiting', chat)) == 1 then
      table.insert(heads, {chat, call('LINDEX', key('waiting', chat), 0)})
    end
  end
  return heads
end

function operations.depth() return {depth(input.account)} end

function operations.forget()
  for _, chat in ipairs(call('SMEMBERS', key('chats', input.author))) do
    erase(chat, function(record) return record.author == input.author end)
  end
  call('DEL', key('chats', input.author))
  call('ZREM', key('authors'), input.author)
end

local function holds_words_of(chat, author)
  for _, list in ipairs(LISTS) do
    for _, payload in ipairs(call('LRANGE', key(list, chat), 0, -1)) do
      if decode(payload).author == author then return true end
    end
  end
end

-- Works in slices, so as not to block Redis; returns 1 while there may be more.
function operations.sweep()
  local before, slice = now - input.history_seconds, 200
  local chats = call('ZRANGEBYSCORE', key('oldest'), '-inf', before, 'LIMIT', 0, slice)
  for _, chat in ipairs(chats) do
    remove_where(key('history', chat), function(exchange) return exchange.at <= before + 0.001 end)
    index_history(chat)
    index_use(chat)
  end
  local authors = call('ZRANGEBYSCORE', key('authors'), '-inf', before, 'LIMIT', 0, slice)
  for _, author in ipairs(authors) do
    for _, chat in ipairs(call('SMEMBERS', key('chats', author))) do
      if not holds_words_of(chat, author) then call('SREM', key('chats', author), chat) end
    end
    if call('EXISTS', key('chats', author)) == 1 then
      call('ZADD', key('authors'), before + 3600, author)
    else
      call('ZREM', key('authors'), author)
    end
  end
  return #chats == slice or #authors == slice
end

function operations.counts() return call('HGETALL', key('counts')) end

function operations.read()
  local found = {}
  local fields = input.keys ~= cjson.null and input.keys or call('HKEYS', key('table', input.table))
  for _, field in ipairs(fields) do
    local value = live_value(input.table, field)
    if value ~= cjson.null then table.insert(found, {field, value}) end
  end
  return found
end

function operations.swap()
  local current = live_value(input.table, input.key)
  if current ~= input.old and current ~= input.new then return 0 end
  if input.new == cjson.null then
    call('HDEL', key('table', input.table), input.key)
  else
    local expiry = input.seconds == cjson.null and 0 or now + input.seconds
    call('HSET', key('table', input.table), input.key, expiry .. ' ' .. input.new)
  end
  return 1
end

return operations[ARGV[1]]()
