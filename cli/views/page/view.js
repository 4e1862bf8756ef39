const MOST_SITES = 200;
const reports = JSON.parse(document.getElementById("data").textContent);
const view = document.getElementById("view");
const reportChoice = document.getElementById("report");
const poolChoice = document.getElementById("pool");
const momentChoice = element("select", "", new Option("at the peak", "peak"), new Option("when the report was written", "end"));
momentChoice.ariaLabel = "Moment";

function section(heading, className, ...children) {
  return view.appendChild(element("section", className, element("h2", "", heading), ...children));
}

function figures(report, pool) {
  const figure = (label, value, bad) => element("div", bad ? "bad" : "", element("b", "", value), label);
  const misuse = (pool.double_frees || 0) + (pool.interior_frees || 0) + (pool.wrong_kind_frees || 0);
  return element(
    "div",
    "figures",
    figure("peak live", bytes(pool.peak_allocated_bytes)),
    figure("peak held", bytes(pool.peak_reserved_bytes)),
    figure(`hits of ${pool.allocations}`, `${((100 * pool.hits) / Math.max(1, pool.allocations)).toFixed(1)}%`),
    figure("driver", time((pool.driver_allocation_ns || 0) + (pool.driver_free_ns || 0))),
    figure("waits", time(pool.free_wait_ns || 0)),
    figure(report.live_label.toLowerCase(), bytes(pool.allocated_bytes)),
    figure("misuse", misuse, misuse > 0),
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

// A report has a map of the peak only if the pool was fuller then.
function segmentMapSection(pool) {
  momentChoice.hidden = !pool.peak_segment_map?.length;
  const atPeak = !momentChoice.hidden && momentChoice.value === "peak";
  const segments = (atPeak ? pool.peak_segment_map : pool.segment_map) || [];
  const held = segments.reduce((sum, segment) => sum + segment.bytes, 0);
  const heading = `Segment map${atPeak ? " at the peak" : ""}: ${segments.length} segments, ${bytes(held)}`;
  drawSegmentMap(section(heading, "", momentChoice), segments, atPeak ? [] : pool.live_blocks || []);
}

function show() {
  const report = reports[reportChoice.selectedIndex];
  const pool = report.pools[poolChoice.selectedIndex];
  const items = (lines, className) => lines.map((line) => element("li", className, line));
  view.replaceChildren();
  const top = section(report.title, "", element("ul", "", ...items(report.violations, "bad"), ...items(report.advice, "")));
  for (const [headings, ...rows] of [report.breakdown, report.reasons]) {
    if (headings) top.lastChild.before(table(headings, rows));
  }
  if (!pool) return;
  section(`Pool: ${pool.name}`, "", figures(report, pool));
  drawTimeline(section("Memory over time", ""), pool, report.timed);
  segmentMapSection(pool);
  section("Sizes", "half", sizesTable(pool.sizes || []));
  section("Out of memory", "half", refusalsTable(pool.out_of_memory || []));
  section(`${report.live_label} by call site, all pools`, "half", sitesTable(report.sites, "live_bytes", "live_blocks"));
  section("Live at the peak, all pools", "half", sitesTable(report.sites, "bytes_at_peak", "blocks_at_peak"));
}

function chooseReport() {
  poolChoice.replaceChildren(...reports[reportChoice.selectedIndex].pools.map((pool) => new Option(pool.name)));
  poolChoice.hidden = poolChoice.length === 0;
  show();
}

reportChoice.append(...reports.map((report) => new Option(report.title)));
reportChoice.hidden = reports.length === 1;
reportChoice.onchange = chooseReport;
poolChoice.onchange = momentChoice.onchange = onresize = show;
chooseReport();
