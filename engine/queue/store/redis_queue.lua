-- A message's path: accept, claim, commit, outbox, settle.

local RECOUNT_SECONDS = 10

local function is_new(chat, id)
  return call('SET', key('seen', room_of(chat) .. ':' .. id), '', 'NX', 'EX', input.seen_seconds)
end

local function is_full(chat, exempt)
  local waiting, outbox, account = key('waiting', chat), key('outbox', chat), account_of(chat)
  local held, limit = held_by(account), input.bot_limit
  if not exempt and call('EXISTS', waiting, outbox) > 0 then
    if call('LLEN', waiting) + call('LLEN', outbox) >= input.chat_limit then return true end
    limit = input.busy_chat_limit
  end
  if held.waiting + held.unsent < limit then return false end
  -- The count is too high if Redis has lost a queue, and nobody should be refused for that.
  if call('SET', key('recounted', account), '', 'NX', 'EX', RECOUNT_SECONDS) then recount(account) end
  return held.waiting + held.unsent >= limit
end

local function is_half_full(chat)
  local held = held_by(account_of(chat))
  local in_chat = call('LLEN', key('waiting', chat)) + call('LLEN', key('outbox', chat))
  return 2 * in_chat >= input.chat_limit or 2 * (held.waiting + held.unsent) >= input.bot_limit
end

local function add_reply(chat, reply)
  call('RPUSH', key('outbox', chat), reply)
  buffer('ZADD NX', key('unsent', account_of(chat)), NOW, chat)
  add_held(chat, 'unsent', 1)
  notify(account_of(chat))
end

local function is_superseded(account)
  local latest = value_of('receivers', account)
  return input.receiver ~= '' and latest ~= cjson.null and latest ~= input.receiver
end

function operations.accept()
  if input.messages[1] and is_superseded(account_of(input.messages[1].chat)) then return false end
  ensure_group()
  local verdicts = {}
  for i, m in ipairs(input.messages) do
    local full = not m.refused and (m.yields and is_half_full(m.chat) or is_full(m.chat, m.exempt))
    if full and input.stop_when_full and not m.yields then break end
    if not is_new(m.chat, m.id) then
      verdicts[i] = 'duplicate'
    elseif m.refused or full then
      verdicts[i] = 'busy'
      count('received', 1)
      count('busy', 1)
    else
      verdicts[i] = 'accepted'
      count('received', 1)
      if call('RPUSH', key('waiting', m.chat), m.payload) == 1 then add_ticket(m.chat) end
      note_author(m.chat, m.author)
      add_held(m.chat, 'waiting', 1)
      buffer('ZADD', key('in-use'), '0', m.chat)
    end
  end
  return verdicts
end

-- Once the clock has been set back, a claimed ticket would not be overdue until it has caught up.
local function release_future_claims()
  if (tonumber(call('GET', key('claimed'))) or 0) <= now + 1 then return end
  for _, claim in ipairs(call('XPENDING', TICKETS, GROUP, '-', '+', call('XLEN', TICKETS))) do
    call('XCLAIM', TICKETS, GROUP, CONSUMER, 0, claim[1], 'IDLE', input.takeover_ms, 'JUSTID')
  end
  call('DEL', key('claimed'))
end

function operations.claim()
  ensure_group()
  release_future_claims()
  local jobs, has_solo_job = {}, false
  local function add(entry, attempt)
    local ticket, chat = entry[1], entry[2][2]
    local waiting = call('LRANGE', key('waiting', chat), '0', '-1')
    if #waiting == 0 then  -- evicted
      cancel_ticket(chat)
      return drop_ticket(ticket)
    end
    local history = table.concat(call('LRANGE', key('history', chat), '0', '-1'), '\n')
    table.insert(jobs, {ticket, chat, attempt, waiting, history})
  end
  for _, overdue in ipairs(call('XPENDING', TICKETS, GROUP, 'IDLE', input.takeover_ms, '-', '+', input.count)) do
    local ticket, attempt = overdue[1], overdue[4] + 1
    if attempt < input.solo_attempt or not has_solo_job then
      has_solo_job = has_solo_job or attempt >= input.solo_attempt
      add(call('XCLAIM', TICKETS, GROUP, CONSUMER, 0, ticket)[1], attempt)
    end
  end
  if #jobs < input.count then
    local fresh = call('XREADGROUP', 'GROUP', GROUP, CONSUMER, 'COUNT', input.count - #jobs, 'STREAMS', TICKETS, '>')
    for _, entry in ipairs(fresh and fresh[1][2] or {}) do add(entry, 1) end
  end
  if #jobs > 0 then call('SET', key('claimed'), NOW) end
  if #jobs == input.count then notify('work') end  -- there may be enough for another worker
  return jobs
end

function operations.reissue()
  for _, job in ipairs(input.jobs) do
    if call('HGET', key('ticket-of'), job.chat) == job.ticket then
      cancel_ticket(job.chat)
      issue_ticket(job.chat)
    end
  end
end

-- Not by its payload, which an earlier release wrote with fewer fields.
local function remove_exchange(history, unwanted)
  local payloads = call('LRANGE', history, 0, -1)
  for i = #payloads, 1, -1 do
    local exchange = decode(payloads[i])
    if exchange.author == unwanted.author and exchange.at == unwanted.at then
      return call('LREM', history, -1, payloads[i])
    end
  end
end

function operations.commit()
  ensure_group()
  local results, chats = {}, {}
  for i, c in ipairs(input.commits) do chats[i] = c.chat end
  -- A chat can have a second ticket after Redis has lost a key, and only the latest may count.
  local latest = get_many(key('ticket-of'), chats)
  for i, c in ipairs(input.commits) do
    local pending = call('XACK', TICKETS, GROUP, c.ticket) == 1
    results[i] = pending and latest[i] == c.ticket and 1 or 0
    if pending then buffer('XDEL', TICKETS, c.ticket) end
    if results[i] == 1 then
      local waiting, history = key('waiting', c.chat), key('history', c.chat)
      call('LTRIM', waiting, c.consumed, '-1')
      add_held(c.chat, 'waiting', -c.consumed)
      if c.outcome ~= cjson.null then count(c.outcome, c.consumed) end
      if c.replaces ~= cjson.null then remove_exchange(history, c.replaces) end
      if c.source ~= cjson.null then count(c.source, 1) end
      if c.exchange ~= cjson.null then
        if call('RPUSH', history, c.exchange) > input.history_exchanges then
          call('LTRIM', history, -input.history_exchanges, '-1')
        end
        buffer('ZADD NX', key('oldest'), c.at, c.chat)
      end
      if c.reply == cjson.null then index_use(c.chat) else add_reply(c.chat, c.reply) end
      if call('EXISTS', waiting) == 1 then add_ticket(c.chat) else buffer('HDEL', key('ticket-of'), c.chat) end
    elseif pending then
      issue_ticket(c.chat)
    end
  end
  return results
end

function operations.post()
  if is_new(input.chat, input.id) and not is_full(input.chat) then
    add_reply(input.chat, input.reply)
    index_use(input.chat)
  end
end

function operations.seen() return call('EXISTS', key('seen', room_of(input.chat) .. ':' .. input.id)) end

function operations.outbox()
  local skip, heads = {}, {}
  for _, chat in ipairs(input.skip) do skip[chat] = true end
  for _, chat in ipairs(call('ZRANGE', key('unsent', input.account), 0, #input.skip + input.count)) do
    if not skip[chat] and #heads < input.count then
      local head = call('LINDEX', key('outbox', chat), '0')
      if head then table.insert(heads, {chat, head}) else requeue_outbox(chat) end  -- evicted
    end
  end
  return heads
end

function operations.settle()
  for _, r in ipairs(input.results) do
    local outbox = key('outbox', r.chat)
    local head = call('LINDEX', outbox, '0')
    if head and (decode(head).id == r.id or redis.sha1hex(head) == r.id) then
      call('LPOP', outbox)
      count(r.outcome, r.covers)
      add_held(r.chat, 'unsent', -1)
      if call('EXISTS', outbox) == 1 then
        requeue_outbox(r.chat)
      else
        buffer('ZREM', key('unsent', account_of(r.chat)), r.chat)
        if call('EXISTS', key('history', r.chat)) == 0 then index_use(r.chat) end
      end
    end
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

function operations.depth()
  local held = held_by(input.account)
  return {held.waiting, held.unsent}
end
