-- Every call of the Redis store. A script runs alone, so each call is atomic. It cannot roll back, so each
-- checks all that could fail before its first write.
--
-- ARGV[1] names the call. The answer is an array of strings: "ok" and the results, or a refusal.
-- Lua's numbers cannot hold a 63-bit token, so tokens stay strings, padded with zeros to compare as numbers do.
local stock_key, orders, request_keys, names, tokens, format, ledgers = unpack(KEYS)
local calls = {}

-- The stock, or nil and a refusal.
local function read_stock()
    local text = redis.call('GET', stock_key)
    if not text then
        return nil, {'no product'}
    end
    if text ~= '0' and (#text > 15 or not text:match('^-?[1-9]%d*$')) then
        return nil, {'not an integer'}
    end
    return tonumber(text)
end

-- Neither part can hold a line break.
local function key_field(user, key)
    return user .. '\n' .. key
end

local function read_ledger()
    return redis.call('HGET', ledgers, stock_key) or '0 0 0000000000000000000'
end

-- Format 1 had no ledgers, and is otherwise the same.
function calls.prepare(version)
    if (redis.call('GET', format) or '1') == '1' then
        redis.call('SET', format, version)
    end
    return {'ok', redis.call('GET', format)}
end

function calls.set_stock(stock, ledger, name)
    if ledger ~= '' then
        redis.call('HSET', ledgers, stock_key, ledger)
    end
    if name then
        redis.call('HSET', names, stock_key, name)
    end
    redis.call('SET', stock_key, stock)
    return {'ok'}
end

function calls.read_product()
    local stock, refusal = read_stock()
    return refusal or {'ok', string.format('%d', stock), redis.call('HGET', names, stock_key) or ''}
end

function calls.read_ledger()
    return {'ok', read_ledger()}
end

function calls.count_orders()
    return {'ok', string.format('%d', redis.call('HLEN', orders))}
end

function calls.find_order(user, key)
    return {'ok', redis.call('HGET', request_keys, key_field(user, key)) or ''}
end

function calls.raise_token(token)
    local stored = redis.call('HGET', tokens, stock_key)
    if stored and stored > token then
        return {'ok', stored}
    end
    redis.call('HSET', tokens, stock_key, token)
    return {'ok', token}
end

function calls.reset_tokens()
    redis.call('DEL', tokens)
    return {'ok'}
end

-- From ARGV[6] on, each purchase is a new order id, a user and a key. Gives the stock left, the ledger and
-- each order.
function calls.sell(token, trusted_stock, ledger, sold_out)
    local fenced = tonumber(token) ~= 0
    if fenced and (redis.call('HGET', tokens, stock_key) ~= token or read_ledger() ~= ledger) then
        return {'fenced'}
    end
    local stored, refusal = read_stock()
    if refusal then
        return refusal
    end
    local stock = fenced and stored or tonumber(trusted_stock)
    local answer, sold, new_keys = {'ok', '', ''}, {}, {}
    for i = 6, #ARGV, 3 do
        local id, user, key = ARGV[i], ARGV[i + 1], ARGV[i + 2]
        local field = key ~= '' and key_field(user, key)
        local order = field and (new_keys[field] or redis.call('HGET', request_keys, field))
            or redis.call('HEXISTS', orders, id) == 1 and id
        if not order and stock > 0 and sold_out == '' then
            order, stock, sold[id] = id, stock - 1, user
            if field then
                new_keys[field] = id
            end
        end
        answer[#answer + 1] = order or ''
    end
    if next(sold) then
        redis.call('DECRBY', stock_key, stored - stock)
        if fenced then
            local commits, count = ledger:match('^(%d+) (%d+)')
            ledger = string.format('%d %d %s', commits + 1, count + stored - stock, token)
            redis.call('HSET', ledgers, stock_key, ledger)
        end
    end
    for id, user in pairs(sold) do
        redis.call('HSET', orders, id, user)
    end
    for field, id in pairs(new_keys) do
        redis.call('HSET', request_keys, field, id)
    end
    answer[2], answer[3] = string.format('%d', stock), ledger
    return answer
end

return calls[ARGV[1]](unpack(ARGV, 2, 5))
