-- For wrk: sends the HTTP requests in the files named after `--`, in turn, and prints JSON.
local calls, sent = {}, 0

function init(paths)
  for place, path in ipairs(paths) do
    calls[place] = assert(io.open(path, "rb")):read("*a")
  end
end

function request()
  sent = sent + 1
  return calls[sent % #calls + 1]
end

function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"answers": %d, "seconds": %f, "failures": %d}',
    summary.requests,
    summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
