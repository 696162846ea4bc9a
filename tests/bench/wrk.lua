-- Ends wrk's output with its figures as JSON.
function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"requests": %d, "seconds": %f, "microseconds": %d, "errors": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
