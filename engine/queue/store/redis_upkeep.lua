-- Erasing, moving, sweeping and repairing.

local LISTS = {'waiting', 'history', 'outbox'}
local SLICE = 200  -- chats in one call of a long task, so as not to block Redis

local function chats_in(scope)  -- a semicolon sorts right after a colon
  return call('ZRANGEBYLEX', key('in-use'), '[' .. scope .. ':', '(' .. scope .. ';')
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

local function reindex(chat)
  index_history(chat)
  index_use(chat)
  requeue_outbox(chat)
  issue_ticket(chat)
end

local function everything() return true end

local function remove_queued(chat, is_message, is_reply, message_outcome, reply_outcome)
  local messages = remove_where(key('waiting', chat), is_message)
  local replies = remove_where(key('outbox', chat), is_reply)
  count(message_outcome, #messages)
  for _, reply in ipairs(replies) do count(reply_outcome, reply.covers) end
  add_held(chat, 'waiting', -#messages)
  add_held(chat, 'unsent', -#replies)
  return #messages
end

local function erase(chat, matches)
  cancel_ticket(chat)
  remove_where(key('history', chat), matches)
  remove_queued(chat, matches, function(r) return r.covers > 0 and matches(r) end, 'erased', 'erased')
  reindex(chat)
  call('SET', key('erased'), NOW)
end

function operations.erased() return call('GET', key('erased')) end

function operations.rewritten()
  if operations.erased() == input.erased then call('DEL', key('erased')) end
end

function operations.reset()
  for _, chat in ipairs(input.chats) do erase(chat, everything) end
end

function operations.clear()
  for _, chat in ipairs(chats_in(input.scope)) do erase(chat, everything) end
end

function operations.move()
  for _, old in ipairs(chats_in(input.old)) do
    local new = input.new .. old:sub(#input.old + 1)
    cancel_ticket(old)
    cancel_ticket(new)
    for _, author in ipairs(call('SMEMBERS', key('speakers', old))) do note_author(new, author) end
    call('DEL', key('speakers', old))
    for _, list in ipairs(LISTS) do
      for _ = 1, call('LLEN', key(list, old)) do
        note_author(new, decode(call('RPOPLPUSH', key(list, old), key(list, new))).author)
      end
    end
    reindex(old)
    reindex(new)
  end
end

-- The replies that may repeat what anyone in the chat has said.
local function redact(chat)
  local history, repeating = key('history', chat), {}
  for _, source in ipairs(input.sources) do repeating[source] = true end
  for i, payload in ipairs(call('LRANGE', history, 0, -1)) do
    local ok, exchange = pcall(cjson.decode, payload)
    if ok and type(exchange) == 'table' and repeating[exchange.source or ''] then
      exchange.reply, exchange.sealed_reply = input.redacted, nil
      call('LSET', history, i - 1, cjson.encode(exchange))
    end
  end
end

function operations.forget()
  for _, chat in ipairs(call('SMEMBERS', key('chats', input.author))) do
    erase(chat, function(record) return record.author == input.author end)
    redact(chat)
    unnote_author(chat, input.author)
  end
  call('ZREM', key('authors'), input.author)
  call('SET', key('erased'), NOW)  -- the files may hold what has expired
end

-- Returns the chat to go on after, or '' at the end, and the scope's chats up to it.
function operations.rooms()
  local chats = call('ZRANGEBYLEX', key('in-use'), '(' .. input.after, '(' .. input.scope .. ';', 'LIMIT', 0, SLICE)
  return {chats[SLICE] or '', chats}
end

function operations.missed()
  local after, chats = unpack(operations.rooms())
  local found = {}
  for _, chat in ipairs(chats) do
    for _, payload in ipairs(call('LRANGE', key('history', chat), 0, -1)) do
      if decode(payload).missed then table.insert(found, payload) end
    end
  end
  return {after, found}
end

local function has_text_by(chat, author)
  for _, list in ipairs(LISTS) do
    for _, payload in ipairs(call('LRANGE', key(list, chat), 0, -1)) do
      if decode(payload).author == author then return true end
    end
  end
end

-- Deletes old history. Returns 1 while there may be more.
function operations.sweep()
  local before = now - input.history_seconds
  local chats = call('ZRANGEBYSCORE', key('oldest'), '-inf', before, 'LIMIT', 0, SLICE)
  for _, chat in ipairs(chats) do
    remove_where(key('history', chat), function(exchange) return exchange.at <= before + 0.001 end)
    index_history(chat)
    index_use(chat)
  end
  local authors = call('ZRANGEBYSCORE', key('authors'), '-inf', before, 'LIMIT', 0, SLICE)
  for _, author in ipairs(authors) do
    for _, chat in ipairs(call('SMEMBERS', key('chats', author))) do
      if not has_text_by(chat, author) then unnote_author(chat, author) end
    end
    if call('EXISTS', key('chats', author)) == 1 then
      call('ZADD', key('authors'), before + 3600, author)
    else
      call('ZREM', key('authors'), author)
    end
  end
  -- What has expired, or has been pushed out of a history, must leave the files too.
  if call('EXISTS', key('rewritten-today')) == 0 then
    call('SET', key('rewritten-today'), '', 'EX', 86400)
    call('SET', key('erased'), NOW)
  end
  return #chats == SLICE or #authors == SLICE
end

-- Deletes expired messages and replies, and restores any ticket or `unsent` entry that Redis has lost.
-- Returns the chats that it has looked at.
function operations.repair()
  local function is_abandoned(record) return record.at > 0 and record.at <= now - input.seconds end
  local chats = call('ZRANGEBYLEX', key('in-use'), '(' .. input.after, '+', 'LIMIT', 0, SLICE)
  ensure_group()
  for _, chat in ipairs(chats) do
    if call('EXISTS', key('waiting', chat), key('outbox', chat)) > 0 then
      local expired = remove_queued(chat, is_abandoned, is_abandoned, 'expired', 'undeliverable')
      local ticket = call('HGET', key('ticket-of'), chat)
      if ticket and (expired > 0 or #call('XRANGE', TICKETS, ticket, ticket) == 0) then cancel_ticket(chat) end
      issue_ticket(chat)
      if call('EXISTS', key('outbox', chat)) == 1 then
        call('ZADD', key('unsent', account_of(chat)), 'NX', now, chat)
      end
      index_use(chat)
    end
  end
  return chats
end

function operations.recount() recount(input.account) end
