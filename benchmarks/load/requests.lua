-- wrk script. Arguments: mode, experiment key prefix, experiment count, run ID, batch size,
-- and the suffix of the enrolled units.
-- Modes: choose, eligible, context, batch, and reward (each choice is followed by its reward).
-- Three more modes use each enrolled unit once: unit-reward (a request for each experiment), event,
-- and alias (which gives it a new name).
-- Units are random, as real user IDs are, so that each one touches a different index page.
local mode, key_prefix, experiment_count, run_id, batch_size, unit_suffix
local request_index = -1
local reward_queue, queue_head, queue_tail = {}, 1, 0
local header_prefix = "HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " .. os.getenv("ARMWISE_KEY")
  .. "\r\nContent-Type: application/json\r\nContent-Length: "

local function format_post(path, body)
  return "POST " .. path .. " " .. header_prefix .. #body .. "\r\n\r\n" .. body
end

local function format_choose_body(experiment_suffix)
  local extra_field = ""
  if mode == "eligible" then
    extra_field = '"eligible":["0","1","2","' .. math.random(3, 9) .. '"],'
  elseif mode == "context" then
    local features = {}
    for i = 1, 20 do features[i] = string.format('"x%d":%.3f', i, math.random()) end
    extra_field = '"context":{' .. table.concat(features, ",") .. "},"
  end
  return string.format('{%s"experiment":"%s-%d","unit":"%08x%08x%s"}', extra_field, key_prefix,
    experiment_suffix, math.random(0, 2^31 - 1), math.random(0, 2^31 - 1), run_id)
end

local function enqueue_reward(_, _, body)
  local decision_id, arm = body:match('"decision_id":"([^"]+)","arm":"(%d+)"')
  if decision_id then
    -- The rates differ by 1e-4, so that no experiment stops during the measurement.
    local value = math.random() < 0.1 + tonumber(arm) * 1e-4 and 1 or 0
    queue_tail = queue_tail + 1
    reward_queue[queue_tail] = string.format('{"decision_id":"%s","value":%d}', decision_id, value)
  end
end

-- Must equal format_enrolled_unit in wrk.py. The multiplicative hash scatters consecutive indices.
local function format_enrolled_unit(index)
  return string.format("%08x%s", index * 2654435761 % 2^31, unit_suffix)
end

local enrolled_unit_formatters = {
  ["unit-reward"] = function(index)
    return format_post("/reward", string.format('{"experiment":"%s-%d","unit":"%s","value":1}',
      key_prefix, index % experiment_count + 1,
      format_enrolled_unit(math.floor(index / experiment_count))))
  end,
  event = function(index)
    return format_post("/events", string.format(
      '{"unit":"%s","event":"purchase","value":49.9,"event_id":"order-%d"}',
      format_enrolled_unit(index), index))
  end,
  alias = function(index)
    return format_post("/aliases", string.format('{"unit":"user-%08x%08x","alias":"%s"}',
      math.random(0, 2^31 - 1), math.random(0, 2^31 - 1), format_enrolled_unit(index)))
  end,
}

function init(args)
  mode, key_prefix, experiment_count = args[1], args[2], tonumber(args[3])
  run_id, batch_size, unit_suffix = args[4], tonumber(args[5]), args[6]
  math.randomseed(tonumber(run_id))
  if mode == "reward" then response = enqueue_reward end
end

function request()
  local format_request = enrolled_unit_formatters[mode]
  if format_request then
    request_index = request_index + 1
    return format_request(request_index)
  end
  if mode == "batch" then
    local items, experiment_suffix = {}, math.random(experiment_count)
    for i = 1, batch_size do items[i] = format_choose_body(experiment_suffix) end
    return format_post("/choose/batch", '{"requests":[' .. table.concat(items, ",") .. "]}")
  end
  if queue_head <= queue_tail then
    local body = reward_queue[queue_head]
    reward_queue[queue_head], queue_head = nil, queue_head + 1
    return format_post("/reward", body)
  end
  return format_post("/choose", format_choose_body(math.random(experiment_count)))
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('\n{"rate":%f,"p50":%f,"p99":%f,"max":%f,"requests":%d,"errors":%d}\n',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000,
    latency:percentile(99) / 1000, latency.max / 1000, summary.requests,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
