-- The Redis store's layout and helpers. The `.lua` files run as one script.
-- ARGV holds the operation's name, its arguments as JSON, the generation, and whether WAIT follows.
-- Lua has no rollback, so each operation checks before it writes. Ids and payloads stay strings,
-- because cjson rounds long numbers.
--
-- Keys, after "backchat:":
--   tickets         stream: one entry for each chat with waiting messages
--   ticket-of       hash: chat -> its entry in the stream
--   waiting:CHAT    list of messages
--   history:CHAT    list of exchanges
--   oldest          sorted set: chat -> when its oldest exchange took place, or an earlier time
--   outbox:CHAT     list of replies
--   unsent:ACCOUNT  sorted set: chat -> since when its next reply has been due
--   held:ACCOUNT    hash: how many messages are `waiting`, and how many replies `unsent`
--   in-use          sorted set, by name: the chats that hold anything, for finding a room's
--   chats:AUTHOR    set: the chats that may hold this person's words
--   speakers:CHAT   set: the reverse of that, for a chat that moves
--   authors         sorted set: author -> when they last wrote, for pruning those sets
--   bell:NAME       list: a notification channel, with one element while a notification is pending
--   generation      a random name for all this data, which tells a client that it has been lost
--   erased          when text was last erased, until Redis's files have been rewritten
--   rewritten-today, key (see redis_keys.py)
--   claimed         when a ticket was last claimed
--   seen:ROOM:ID, counts, table:NAME, recounted:ACCOUNT, format

local call, input = redis.call, cjson.decode(ARGV[2])
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6
local NOW = string.format('%.6f', now)  -- Redis is slow to turn a number into an argument
local operations = {}
local JOIN_FIRST = redis.error_reply('EMPTIED join first')

local function key(kind, name) return name and 'backchat:' .. kind .. ':' .. name or 'backchat:' .. kind end
local function account_of(chat) return chat:match('^[^:]*:[^:]*') end
local function room_of(chat) return chat:match('^[^:]*:[^:]*:[^:]*') end

-- What the operations need of a record. A damaged one has no author, and counts as expired.
local function decode(payload)
  local ok, record = pcall(cjson.decode, payload)
  if not ok or type(record) ~= 'table' then record = {} end
  return {
    id = record.id,
    author = type(record.author) == 'string' and record.author or '',
    at = tonumber(record.at) or 0,
    covers = tonumber(record.covers) or 0,
    missed = record.missed == true,
  }
end

-- A command costs far more than one more argument, so what a batch does to a shared key is
-- buffered, and written by `finish`. Nothing in the same call may depend on having read it back.
local MOST_ARGUMENTS = 1000  -- Lua's stack is small
local buffered, totals, accounts, channels = {}, {}, {}, {}

local function buffer(command, name, first, second)
  local by_name = buffered[command] or {}
  local values = by_name[name] or {}
  buffered[command], by_name[name] = by_name, values
  values[#values + 1] = first
  values[#values + 1] = second
end

local function count(name, n) totals[name] = (totals[name] or 0) + n end
local function notify(channel) channels[channel] = true end

local function held_by(account)
  if not accounts[account] then
    local stored = call('HMGET', key('held', account), 'waiting', 'unsent')
    accounts[account] = {waiting = tonumber(stored[1]) or 0, unsent = tonumber(stored[2]) or 0}
  end
  return accounts[account]
end

local function add_held(chat, kind, n)
  local held = held_by(account_of(chat))
  held[kind], held.changed = math.max(held[kind] + n, 0), held.changed or n ~= 0
end

local function finish(result)
  for command, by_name in pairs(buffered) do
    for name, values in pairs(by_name) do
      for i = 1, #values, MOST_ARGUMENTS do
        local last = math.min(i + MOST_ARGUMENTS - 1, #values)
        if command == 'ZADD NX' then
          call('ZADD', name, 'NX', unpack(values, i, last))
        else
          call(command, name, unpack(values, i, last))
        end
      end
    end
  end
  for name, n in pairs(totals) do
    if n > 0 then call('HINCRBY', key('counts'), name, n) end
  end
  for account, held in pairs(accounts) do
    if held.changed then call('HSET', key('held', account), 'waiting', held.waiting, 'unsent', held.unsent) end
  end
  for channel in pairs(channels) do
    if call('EXISTS', key('bell', channel)) == 0 then call('RPUSH', key('bell', channel), '') end
  end
  return result
end

local function get_many(hash, fields)
  local values = {}
  for i = 1, #fields, MOST_ARGUMENTS do
    local last = math.min(i + MOST_ARGUMENTS - 1, #fields)
    for j, value in ipairs(call('HMGET', hash, unpack(fields, i, last))) do values[i + j - 1] = value end
  end
  return values
end

-- XACK is the fence, whoever sends it, so all workers share one consumer, and a dead one leaves none.
local TICKETS, GROUP, CONSUMER = key('tickets'), 'workers', 'worker'

local function ensure_group()
  if call('EXISTS', TICKETS) == 0 then call('XGROUP', 'CREATE', TICKETS, GROUP, 0, 'MKSTREAM') end
end

local function add_ticket(chat)
  call('HSET', key('ticket-of'), chat, call('XADD', TICKETS, '*', 'chat', chat))
  notify('work')
end

local function issue_ticket(chat)
  if call('HEXISTS', key('ticket-of'), chat) == 0 and call('EXISTS', key('waiting', chat)) == 1 then
    ensure_group()
    add_ticket(chat)
  end
end

local function drop_ticket(ticket)
  call('XACK', TICKETS, GROUP, ticket)
  call('XDEL', TICKETS, ticket)
end

local function cancel_ticket(chat)
  local ticket = call('HGET', key('ticket-of'), chat)
  if ticket then
    drop_ticket(ticket)
    call('HDEL', key('ticket-of'), chat)
  end
end

local function index_use(chat)
  if call('EXISTS', key('waiting', chat), key('history', chat), key('outbox', chat)) > 0 then
    call('ZADD', key('in-use'), 0, chat)
  else
    call('ZREM', key('in-use'), chat)
  end
end

-- Moves the chat to the end of its account's sending order.
local function requeue_outbox(chat)
  if call('EXISTS', key('outbox', chat)) == 1 then
    call('ZADD', key('unsent', account_of(chat)), NOW, chat)
  else
    call('ZREM', key('unsent', account_of(chat)), chat)
  end
end

local function note_author(chat, author)
  if call('SADD', key('chats', author), chat) == 1 then call('SADD', key('speakers', chat), author) end
  buffer('ZADD', key('authors'), NOW, author)
end

local function unnote_author(chat, author)
  call('SREM', key('chats', author), chat)
  call('SREM', key('speakers', chat), author)
end

-- Takes time in proportion to the queues, which are bounded.
local function recount(account)
  local held, waiting, unsent = held_by(account), 0, 0
  for _, chat in ipairs(call('HKEYS', key('ticket-of'))) do
    if account_of(chat) == account then waiting = waiting + call('LLEN', key('waiting', chat)) end
  end
  for _, chat in ipairs(call('ZRANGE', key('unsent', account), 0, -1)) do
    unsent = unsent + call('LLEN', key('outbox', chat))
  end
  held.changed = held.changed or waiting ~= held.waiting or unsent ~= held.unsent
  held.waiting, held.unsent = waiting, unsent
end

function operations.counts() return call('HGETALL', key('counts')) end

function operations.nothing() end

local function dispatch()
  if ARGV[1] ~= 'join' and call('GET', key('generation')) ~= ARGV[3] then return JOIN_FIRST end
  local result = finish(operations[ARGV[1]]())
  -- WAIT covers only a connection's own last write, and the result may rest on another's.
  -- These two change nothing, and unlike SET, Redis takes them when it is out of memory.
  if ARGV[4] and not (type(result) == 'table' and #result == 0) then
    call('EXPIRE', key('generation'), 60)
    call('PERSIST', key('generation'))
  end
  return result
end
