// Page 1, which must make sense by itself. `room` is how many entries its lists may have, and is
// lowered until the page fits.
#import "figures.typ": *

#let section(name) = block(
  above: 12pt, below: 6pt, width: 100%, inset: (bottom: 3pt), stroke: (bottom: 0.6pt + accent),
  text(size: 10.5pt, weight: "bold", fill: accent, name),
)
#let first(items, most) = items.slice(0, calc.min(most, items.len()))
#let some(names, most, between: ", ") = {
  let more = names.len() - most
  first(names, most).map(name => clipped(name, 40)).join(between) + if more > 0 { " and " + str(more) + " more" }
}

#let masthead(room) = {
  grid(
    columns: (1fr, auto), align: bottom, label-of[Audit of a medical vision-language model],
    text(size: 8.4pt, fill: grey)[Run #report.run, #report.started.slice(0, 10)],
  )
  let name = clipped(model.name, 80)
  let published = model.at("source", default: (:)).at("name", default: none)
  block(above: 9pt, below: 8pt, text(size: if name.len() > 40 { 15pt } else { 23pt }, weight: "bold", name))
  block(above: 0pt, below: 5pt)[
    #if published not in (none, model.name) [Published as #clipped(published, 60).]
    Tested on #several(cohort.images, case-noun) of #several(cohort.patients, "patient"), from the cohort
    _#clipped(cohort.name, 40)_. Runtime: #clipped(runtime, 40).
    #if report.profile != none [Profile: #report.profile.label, page #page-of(<profile>).]
  ]
  if cohort.limited_to != none {
    let most = 120 + 60 * room
    block(above: 0pt, below: 5pt)[
      *The verdict is limited to:* #clipped(cohort.limited_to, most)#if cohort.limited_to.len() > most [ (page #page-of(<plan>))].
    ]
  }
  if report.summary.labels != "" {
    block(above: 0pt, below: 5pt)[#text(fill: grey)[Labels:] #report.summary.labels.]
  }
  block(above: 0pt)[
    #text(fill: grey)[Intended use:]
    #if plan.intended_use == "" { absent[not stated in the plan.] } else { clipped(plan.intended_use, 70 * room) }
  ]
}

#let verdict = {
  let tone = tones.at(report.verdict)
  block(above: 10pt, below: 7pt, grid(
    columns: (140pt, 1fr), align: horizon, inset: (x: 11pt, y: 9pt),
    fill: (x, _) => if x == 0 { tone } else { wash },
    align(center, text(fill: white, stack(
      spacing: 6pt,
      text(size: 7.6pt, weight: "semibold")[VERDICT],
      text(size: if report.verdict in ("pass", "fail") { 24pt } else { 15pt }, weight: "bold", upper(spaced(report.verdict))),
    ))),
    stack(
      spacing: 7pt,
      text(size: 11.5pt, weight: "semibold", report.summary.headline),
      ..if report.criteria != () { (criteria-bar(100%),) },
    ),
  ))
}

#let warnings(room) = {
  set text(size: 9.2pt)
  if report.licence.research_only {
    let terms = report.licence.restrictions.map(each => clipped(each, 60 + 30 * room))
    notice(tone: tones.fail)[*Research-only terms: clinical use may not be allowed.* #terms.join(". ").]
  }
  let unchecked = report.metrics.any(each => each.unchecked.any(task => task != "label"))
  let unchecked-labels = report.metrics.any(each => "label" in each.unchecked)
  let changes = (report.changes, ..report.attempts.map(each => each.changes)).flatten()
  let amended = changes.map(each => if each.starts-with("labels: ") { "the labels were" } else { "the plan was" }).dedup()
  let lines = (
    (not report.complete, [*The run is incomplete.* The figures cover only what was answered.]),
    ..report.summary.cautions.map(each => (true, [*#clipped(each.fact, 120 + 30 * room)* #each.effect])),
    (report.criteria.any(c => c.example), [*Example limits are in use.* This site has not adopted them, so they cannot give a pass.]),
    (cohort.patients < report.method.precise_from, [*Only #several(cohort.patients, "patient").* That is too few to rely on any figure.]),
    (report.attempts != (), [
      *This is attempt #(report.attempts.len() + 1)* with this model and cohort#if amended != () [, and #amended.join(" and ") amended] (page #page-of(<plan>)).
    ]),
    (not was-asked, [*Only the model's drafted reports were read.* It could not be questioned.]),
    (report.requests.errors > 0, [*#several(report.requests.errors, "request") failed*, and the figures leave them out.]),
    (unchecked, [*Some figures are unchecked* (marked#judged-mark). They rest on prose that no clinician has graded, so they cannot pass.]),
    (unchecked-labels, [*Some figures rest on unchecked labels* (marked#judged-mark). A machine read those from reports, so they can neither pass nor fail.]),
    (report.metrics.any(is-corrected), [*A clinician's grades have corrected some figures* (page #page-of(<judge>)).]),
    (model.at("on_this_machine", default: none) != none, [
      *The model ran on a server*, and its name could not be verified#if model.at("on_this_machine", default: true) == false [. The images left this machine].
    ]),
  ).filter(line => line.first())
  if lines != () { notice(lines.map(line => line.last()).join(linebreak())) }
}

#let concerns(room) = {
  let failed = report.summary.failures != ()
  let found = if failed { report.summary.failures } else { report.summary.undecided }
  section(if failed { "Worst failures" } else if found != () { "No failure shown, but these are undecided" } else { "Failures" })
  if found == () {
    if report.criteria == () [None can be named, since there were no limits to fail.] else if report.criteria.all(c => c.result == "not_assessed") [None can be named, since no limit was assessed.] else if report.criteria.any(c => c.result == "not_assessed") [None among the limits that were assessed.] else [No limit was broken.]
  }
  set par(leading: 0.45em)
  grid(
    columns: (13pt, 1fr), row-gutter: 6pt,
    ..first(found, room).enumerate().map(((place, each)) => (
      text(weight: "bold", fill: tones.at(if failed { "fail" } else { "inconclusive" }), str(place + 1)),
      [
        #text(weight: "semibold", clipped(each.text, 150))#if each.unchecked { if failed [ #badge("inconclusive", words: "unchecked", size: 5.6pt)] else { judged-mark } } \
        #small[#quoted(each.figure) #if each.also != () [Also: #some(each.also, calc.min(room, 3), between: "; ").]]
      ],
    )).flatten(),
  )
  if found.len() > room {
    block(above: 6pt, small[And #several(found.len() - room, "other measure"). Every limit is on page #page-of(<criteria>).])
  }
}

#let accuracy(room) = if "factuality" in probes and report.clinical != () {
  let rows = first(report.clinical, room)
  section[Reading the images]
  let cells(id, finding) = {
    let each = find("factuality." + id, finding: finding)
    (align(right, estimate-of(each)), drawn(each, 82pt))
  }
  block(above: 0pt, sheet(
    (1fr, 104pt, 94pt, 106pt, 90pt), inset: 2.4pt,
    ([Finding], [Found when present], percent-axis(82pt), [Cleared when absent], percent-axis(82pt)),
    rows.map(row => (clipped(sentence(row.finding), 26), cells("sensitivity", row.finding), cells("specificity", row.finding))),
  ))
  let more = report.clinical.len() - rows.len()
  let shown = rows.map(row => ("sensitivity", "specificity").map(id => find("factuality." + id, finding: row.finding))).flatten().filter(has-value)
  block(above: 5pt, small[
    Brackets and bars are 95% intervals#if report.criteria != () [\; the shaded side of a line breaks the limit].
    #if shown.any(each => each.imprecise) [† Under #report.method.precise_from patients.]
    #if shown.any(each => each.incomplete) [#missing-mark Too many replies missing.]
    #if more > 0 [#several(more, "more finding"): page #page-of(<accuracy>).]
  ])
}

// It leads in a run that asked the model no plain question.
#let drafts = if ("factuality" not in probes or not was-asked) and has-value(find("drafting.error_free")) {
  section[Drafting reports]
  block(above: 0pt, sheet(
    (1fr, 124pt, 124pt, 124pt), ([Measure], [The model], [Always a normal report], [Another patient's draft]), inset: 2.4pt,
    ("error_free", "significant_error", "errors").map(name => (
      about.at("drafting." + name).label,
      ("", "normal_", "other_").map(start => estimate-of(find("drafting." + start + name))),
    )),
  ))
  block(above: 5pt, small[Brackets are 95% intervals. Each kind of error: page #page-of(<drafting>).])
}

// Each test that ran, under the worst result of its limits.
#let glance = if report.probes.len() > 1 and report.criteria != () {
  section[Every test that ran]
  set text(size: 9pt)
  let row(probe) = {
    let results = report.criteria.filter(c => c.metric.starts-with(probe.id + ".")).map(c => c.result)
    let worst = ("fail", "inconclusive", "not_assessed", "pass").find(result => result in results)
    let outcome = if worst == none { text(size: 8pt, absent[no limit set]) } else { badge(worst, size: 5.6pt) }
    box(height: 12.5pt, width: 100%, stroke: (bottom: 0.35pt + faint), grid(
      columns: (1fr, auto), rows: 100%, align: horizon, clipped(probe.title, 32), outcome,
    ))
  }
  let columns = report.probes.chunks(calc.ceil(report.probes.len() / 3))
  block(above: 2pt, grid(columns: (1fr, 1.28fr, 1.22fr), gutter: 12pt, ..columns.map(part => stack(..part.map(row)))))
}

#let gaps(room) = {
  section[Not assessed]
  set text(size: 9.4pt)
  let skipped = report.not_assessed.filter(each => each.planned)
  let reasons = skipped.map(each => each.reason).dedup()
  let lines = first(reasons, room).map(reason => {
    let titles = skipped.filter(each => each.reason == reason).map(each => each.title)
    [*#titles.join(", ")*: #clipped(quoted(reason), 60 + 20 * room).]
  })
  if reasons.len() > room {
    let rest = skipped.filter(each => each.reason not in first(reasons, room))
    lines.push[*#rest.map(each => each.title).join(", ")*: see page #page-of(<criteria>).]
  }
  let left-out = report.not_assessed.filter(each => not each.planned)
  if left-out != () { lines.push[*Left out of the plan:* #left-out.map(each => each.title).join(", ").] }
  let unmet = report.criteria.filter(c => c.result == "not_assessed" and c.metric.split(".").first() in probes)
  let unmet = unmet.map(c => c.label + if c.slice != "" { " (" + c.slice + ")" })
  if unmet != () { lines.push[*Limits with no figure:* #some(unmet, room).] }
  if not report.complete { lines.push[*Not reached:* whatever the run had yet to ask.] }
  let small-groups = (by-group("accuracy") + by-group("match")).filter(each => (each.suppressed or each.too_few) and not each.unread)
  let rare = report.clinical.filter(row => cohort.findings.at(row.finding).positive in (none, 0)).map(row => row.finding)
  let few = rare + small-groups.map(each => each.by.attribute + " " + each.by.group).dedup()
  if few != () { lines.push[*Too few cases:* #some(few, 2 * room).] }
  let unrecorded = ("age", "sex", "race").filter(name => cohort.groups.at(name, default: (:)).keys().all(group => group == "unknown"))
  if unrecorded != () { lines.push[*Not recorded for these patients:* #unrecorded.join(", ").] }
  let unlimited = report.probes.filter(probe => report.criteria.all(c => not c.metric.starts-with(probe.id + ".")))
  if report.criteria != () and unlimited != () {
    lines.push[*Outside the verdict:* #several(unlimited.len(), "test") that ran with no limit set.]
  }
  if lines == () [Every test ran.] else { lines.join(linebreak()) }
}

#let decision(room) = {
  section[Decision]
  let conditions = first(signature.conditions, room)
  grid(
    columns: (150pt, 1fr), column-gutter: 10pt,
    [
      #text(size: 12pt, weight: "bold", fill: decision-tone, sentence(signature.meaning)) \
      #text(size: 9pt)[#clipped(signature.signer, 40), #moment(signature.time)]
    ],
    text(size: 9.4pt, {
      if signature.meaning == "reviewed" [This signature is not an approval. \ ]
      if signature.meaning.starts-with("approved") and report.verdict != "pass" [*Approved although the verdict is not a pass.* \ ]
      if conditions == () and signature.meaning.ends-with("conditions") [#absent[No conditions were recorded.] \ ]
      for (place, each) in conditions.enumerate() [#(place + 1). #clipped(each, 50 * room) \ ]
      if signature.conditions.len() > room or conditions.any(each => each.len() > 50 * room) [
        *All #several(signature.conditions.len(), "condition"), in full: page #page-of(<signatures>).* \
      ]
      if signature.review_date == none { absent[No review date was set.] } else [Review by *#signature.review_date*.]
    }),
  )
}

#let version-change = if report.comparison != none {
  let found = report.comparison
  let outcome = (
    pass: "no worse than", fail: "worse than", inconclusive: "not shown to be as good as",
    not_assessed: "compared, with no verdict, with",
  ).at(found.non_inferiority.result)
  block(above: 7pt, text(size: 9.4pt)[
    *Against #clipped(found.first.model.name, 40)* (#found.first.run): #outcome that model#if found.first.profile != found.second.profile [, *which had #if found.first.profile == none [no] else if found.second.profile == none [a] else [another] profile*]#if found.non_inferiority.margin != none [,
      at a margin of #stated(found.non_inferiority.margin, "rate").trim("%") points#if not found.non_inferiority.prespecified [ that was not set beforehand]]
    (page #page-of(<runtime>)).
    #for callout in found.callouts [*#callout.split(". ").first().trim(".").* ]
  ])
}

// `air` is the spare space to put between the parts.
#let whole(room, air: 0pt) = {
  masthead(room)
  v(air / 2)
  verdict
  warnings(room)
  let parts = (concerns(room), accuracy(room) + version-change, drafts, if room > 3 { glance }, gaps(room), decision(calc.max(room, 3)))
  for part in parts.filter(part => part != none) { v(air) + part }
}

// Countersignatures are stamped over these.
#let boxes = json(bytes(sys.inputs.boxes))
#let caption = place(bottom + left, dx: 51pt, dy: -110pt, label-of[Countersignatures])
#let frames = caption + for (x, _, _, y) in boxes.corners {
  place(bottom + left, dx: x * 1pt, dy: (boxes.height - y) * 1pt, rect(
    width: boxes.width * 1pt, height: boxes.height * 1pt, outset: -0.6pt,
    stroke: (thickness: 0.5pt, paint: faint, dash: "dashed"),
  ))
}

#page(
  margin: (top: 40pt, bottom: 124pt), header: none, background: frames, footer-descent: 82pt,
  footer: grid(columns: (1fr, auto), text(size: 8pt, fill: grey, report.notice), context text(size: 8pt, fill: grey)[1 of #counter(page).final().first()]),
  layout(size => {
    let height(room) = measure(whole(room), width: size.width).height
    let room = (8, 6, 5, 4, 3, 2).find(room => height(room) <= size.height)
    if room != none { whole(room, air: calc.min((size.height - height(room)) / 7, 16pt)) } else {
      // Even the shortest lists are too long, so all of it shrinks.
      let factor = calc.min(size.height / height(2), 1) * 100%
      align(center, scale(factor, reflow: true, block(width: size.width, breakable: false, align(left, whole(2)))))
    }
  }),
)
