const MOST_SITES = 200;
const reports = JSON.parse(document.getElementById("data").textContent);
const view = document.getElementById("view");
const reportChoice = document.getElementById("report");
const poolChoice = document.getElementById("pool");

function section(heading, className, ...children) {
  return view.appendChild(element("section", className, element("h2", "", heading), ...children));
}

function figures(report, pool) {
  const figure = (label, value, bad) => element("div", bad ? "bad" : "", element("b", "", value), label);
  const misuse = (pool.double_frees || 0) + (pool.interior_frees || 0) + (pool.wrong_kind_frees || 0);
  return element(
    "div",
    "figures",
    figure("peak allocated", bytes(pool.peak_allocated_bytes)),
    figure("peak reserved", bytes(pool.peak_reserved_bytes)),
    figure(`hits of ${pool.allocations}`, `${((100 * pool.hits) / Math.max(1, pool.allocations)).toFixed(1)}%`),
    figure("in the driver", time((pool.driver_allocation_ns || 0) + (pool.driver_free_ns || 0))),
    figure("waiting in frees", time(pool.free_wait_ns || 0)),
    figure(report.reason === "exit" ? "leaked" : "live", bytes(pool.allocated_bytes)),
    figure("invalid frees", misuse, misuse > 0),
    figure("consistency", report.consistent ? "ok" : "violated", !report.consistent),
  );
}

function sizesTable(sizes) {
  const most = Math.max(1, ...sizes.map((size) => size.hits + size.misses));
  const bar = (count, colour) => {
    const node = element("span", "bar");
    node.style.width = count === 0 ? "0" : `max(1px, ${(98 * count) / most}%)`;
    node.style.background = colour;
    return node;
  };
  const bars = (size) => element("div", "", bar(size.hits, COLOURS.live), bar(size.misses, COLOURS.miss));
  return table(["up to", "hits", "misses", ""], sizes.map((size) => [bytes(size.up_to_bytes), size.hits, size.misses, bars(size)]));
}

function sitesTable(sites, bytesKey, blocksKey) {
  const used = sites.filter((site) => site[blocksKey] > 0).sort((a, b) => b[bytesKey] - a[bytesKey]);
  if (used.length === 0) return element("p", "", sites.length ? "None." : "No call stacks; record them with CUPOOL_STACKS=on.");
  const rows = used.slice(0, MOST_SITES).map((site) => [bytes(site[bytesKey]), site[blocksKey], site.frames.join("\n")]);
  if (used.length > MOST_SITES) rows.push(["", "", `and ${used.length - MOST_SITES} smaller sites`]);
  return table(["bytes", "blocks", "call site"], rows);
}

function refusalsTable(events) {
  if (events.length === 0) return element("p", "", "None.");
  const row = (event) => [time(event.time_ns), bytes(event.requested_bytes), bytes(event.allocated_bytes), bytes(event.stranded_bytes), event.cause];
  return table(["at", "requested", "live", "stranded", "refused by"], events.map(row));
}

function show() {
  const report = reports[reportChoice.selectedIndex];
  const pool = report.pools[poolChoice.selectedIndex];
  const items = (lines, className) => lines.map((line) => element("li", className, line));
  view.replaceChildren();
  const top = section(report.title, "", element("ul", "", ...items(report.violations, "bad"), ...items(report.advice, "")));
  if (!pool) return;
  top.firstChild.after(figures(report, pool));
  drawTimeline(section("Memory over time", ""), pool, report.timed);
  drawSegmentMap(section(`Segment map: ${pool.segments} segments, ${bytes(pool.reserved_bytes)}`, ""), pool);
  section("Sizes", "half", sizesTable(pool.sizes || []));
  section("Out of memory", "half", refusalsTable(pool.out_of_memory || []));
  section(`${report.reason === "exit" ? "Leaks" : "Live"} by call site, all pools`, "half", sitesTable(report.sites, "live_bytes", "live_blocks"));
  section("Live at the peak, all pools", "half", sitesTable(report.sites, "bytes_at_peak", "blocks_at_peak"));
}

function chooseReport() {
  const name = (pool) => `${pool.kind} ${pool.device}${pool.host_flags ? `, flags ${pool.host_flags}` : ""}`;
  poolChoice.replaceChildren(...reports[reportChoice.selectedIndex].pools.map((pool) => new Option(name(pool))));
  show();
}

reportChoice.append(...reports.map((report) => new Option(report.title)));
reportChoice.hidden = reports.length === 1;
reportChoice.onchange = chooseReport;
poolChoice.onchange = onresize = show;
chooseReport();
