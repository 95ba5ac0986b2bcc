local departures = {}
function departures.apply() end
return departures
