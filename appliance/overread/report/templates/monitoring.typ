// The monitoring report: a page for the committee, and a page of charts. It is made from report.json
// alone, which it also carries as an attachment. Neither page can run onto another.
#import "front.typ": *
#import "trend.typ": *

#let report = json(bytes(sys.inputs.content))
#let (baseline, periods, criteria, signature) = (report.baseline, report.periods, report.criteria, report.signature)
#let alarms = criteria.filter(each => each.alarm != none)
#let few = [under #report.method.smallest_group patients]

#set document(title: "Monitoring of " + one-line(baseline.model) + ", baseline " + report.run, author: signature.signer)
#set page(paper: "a4", margin: (x: 51pt, top: 34pt, bottom: 48pt))
#show: base

#let size-of(run) = if run.patients == none { few } else { several(run.patients, "patient") }
#let beyond(count, noun) = if count > 0 { block(above: 5pt, below: 0pt, small[And #several(count, noun): see report.json, which is attached.]) }
#let plain(body) = block(above: 5pt, below: 0pt, par(leading: 0.42em, text(size: 9.2pt, body)))
#let points(items, most, noun) = {
  bullets(first(items, most).map(quoted), longest: 600)
  beyond(items.len() - most, noun)
}

#let masthead = {
  grid(
    columns: (1fr, auto), align: bottom, label-of[Monitoring of a medical vision-language model in use],
    text(size: 8.4pt, fill: grey)[Report of #signature.time.slice(0, 10)],
  )
  let name = clipped(baseline.model, 80)
  block(above: 8pt, below: 7pt, text(size: if name.len() > 40 { 14pt } else { 20pt }, weight: "bold", name))
  block(above: 0pt, below: 8pt, par(leading: 0.45em, text(size: 9.4pt, if periods == () [No period has been audited since the baseline.] else {
    let latest = periods.last()
    [#several(periods.len(), "period") against #several(criteria.len(), "limit")#if periods.len() > 1 [, beginning with #periods.first().label]. ]
    [The latest is #latest.label (run #latest.run#if not latest.complete [, *incomplete*]), with #size-of(latest). ]
    if latest.source == "drafts" [It compares the deployed product's drafts with the signed reports.] else if latest.model != baseline.model [Its model is named _#clipped(latest.model, 60)_.]
  })))
  grid(
    columns: (122pt, 1fr), align: horizon, inset: (x: 10pt, y: 9pt),
    fill: (x, _) => if x == 0 { (alarm: tones.fail, insufficient: tones.inconclusive, ok: grey).at(report.status) } else { wash },
    align(center, text(fill: white, stack(
      spacing: 5pt, text(size: 7.4pt, weight: "semibold")[STATUS],
      text(size: if report.status == "insufficient" { 13pt } else { 17pt }, weight: "bold", report.status_in_words),
    ))),
    par(leading: 0.5em, {
      let (lead, ..rest) = quoted(clipped(report.headline, 500)).split(". ")
      text(size: 13.5pt, weight: "bold", lead + if rest != () { "." })
      if rest != () [\ #text(size: 9.8pt, rest.join(". "))]
    }),
  )
  if signature.at("clock_warning", default: none) != none {
    notice(text(size: 8.7pt)[*A clock was wrong, so do not rely on the signature's date.* #signature.clock_warning])
  }
}

#let the-baseline = {
  section(none, [The baseline], aside: badge(if baseline.approved { "not_assessed" } else { "fail" }, words: if baseline.approved { "approved" } else { "not approved" }, size: 6pt))
  let conditions = baseline.signatures.filter(each => each.meaning != "reviewed").map(each => each.conditions).at(-1, default: ())
  plain[
    The limits are those of run #report.run, which audited #size-of(baseline) of the cohort _#clipped(baseline.cohort, 40)_#if baseline.first != none [ (#baseline.label)].
    #clipped(baseline.approval, 400)
    #if baseline.approved and conditions != () [Conditions: #clipped(conditions.join("; "), 300)]
  ]
}

// Every alarm is named. The more there are, the less is said of each.
#let each-alarm(room) = {
  section(none, [Alarms], aside: if alarms != () [#alarms.len() of #several(criteria.len(), "limit"), the worst first])
  let named(each) = [#clipped(each.title, 110)#if each.example [ (example)]]
  let unchecked(each) = if each.alarm.evidence.unchecked [\*]
  set par(leading: 0.42em)
  if alarms == () { plain[None has been raised. That does not show that any limit is met.] } else if alarms.len() <= room {
    grid(columns: (13pt, 1fr), row-gutter: 5pt, ..alarms.map(each => (
      box(width: 8pt, height: 6pt, mark(3.5pt, 3.6pt, "alarm", 2.2pt)),
      text(size: 9.2pt)[*#named(each), limit #limit-in-brief(each).* #each.alarm.text],
    )).flatten())
  } else {
    let found(each) = if has-value(each.alarm.evidence) { figure-of(each.alarm.evidence, each) } else [‡]
    let table-of(rows) = table(
      columns: (1fr, auto, auto, auto), inset: padding((1, 2, 3, 4), 2pt), stroke: (_, y) => hairline,
      align: (x, _) => if x == 0 { left } else { right },
      ..([Figure], [Limit], [Found], [Since]).map(strong),
      ..rows.map(each => (named(each), limit-in-brief(each), [#found(each)#unchecked(each)], name-of(periods.find(period => period.run == each.alarm.run)))).flatten(),
    )
    if alarms.len() <= 4 * room + 24 {
      set text(size: 7.8pt)
      grid(columns: (1fr, 1fr), gutter: 14pt, ..alarms.chunks(calc.ceil(alarms.len() / 2)).map(table-of))
    } else {
      // Alarms that began together share a paragraph.
      set text(size: 8pt)
      for since in alarms.map(each => each.alarm.period).dedup().sorted() {
        let own = alarms.filter(each => each.alarm.period == since)
        block(above: 4pt, below: 0pt)[*Since #since:* #own.map(each => [#named(each)#unchecked(each)]).join("; ").]
      }
    }
    block(above: 5pt, below: 0pt, small[
      The evidence for each is in report.json.
      #if alarms.any(each => each.alarm.evidence.unchecked) [\* Unchecked: it rests on the judge alone.]
      #if alarms.any(each => each.alarm.evidence.suppressed) [‡ Withheld, to protect a small group.]
    ])
  }
}

#let latest-figures(rows) = if rows > 0 and periods != () and criteria != () {
  let found(reading, each) = if has-value(reading) [
    #figure-of(reading, each)#if reading.low != none { text(size: 7.6pt, fill: grey)[ (#(reading.low, reading.high).map(end => bare(end, each.unit, rounded: reading.rounded)).join(" to "))] }
  ] else { absent(if reading.suppressed [withheld] else [none]) }
  section(none, [The latest figures], aside: [With 95% intervals#if criteria.len() > rows [. The worst #rows of #criteria.len(), and the rest are in report.json]])
  set text(size: 8.6pt)
  table(
    columns: (1fr, 44pt, 88pt, 88pt, auto), inset: padding(range(5), 2.4pt), stroke: (_, y) => hairline,
    align: (x, _) => if x == 0 { left } else { right },
    ..([Figure], [Limit], [Baseline], name-of(periods.last()), []).map(strong),
    ..first(criteria, rows).map(each => (
      clipped(each.title, 90), limit-in-brief(each), found(each.baseline, each), found(each.points.last(), each),
      [#if each.alarm != none [*alarm*] else { each.points.last().state_in_words }#if each.points.last().unchecked [, unchecked]],
    )).flatten(),
  )
}

#let not-assessed(room) = {
  section(none, [What could not be assessed], aside: if periods != () [In the latest period])
  let lacking = report.not_assessed.map(place => criteria.at(place))
  let why(each) = {
    let point = each.points.last()
    sentence(if point.reason != none { point.reason } else if point.state == "too_few" { "too few patients" } else { "no usable figure" }).trim(".", at: end)
  }
  if criteria == () { plain[The baseline's plan sets no limits, so nothing can raise an alarm.] } else if periods == () { plain[No limit has a figure yet.] } else {
    let reasons = lacking.map(why).dedup()
    let lines = reasons.map(reason => {
      let own = lacking.filter(each => why(each) == reason).map(each => clipped(each.title, 70))
      let more = own.len() - room
      first(own, room).join("; ") + if more > 0 { "; and " + str(more) + " more" } + ". " + clipped(reason, 200) + "."
    })
    if lacking == () { plain[Every limit has a figure.] } else {
      plain[*#lacking.len() of #several(criteria.len(), "limit")* could not be checked, so a drop there could go unseen.]
      points(lines, room, "other reason")
    }
    let earlier = periods.slice(0, -1).enumerate().filter(((place, _)) => criteria.any(each => each.points.at(place).state in ("too_few", "unusable")))
    if earlier != () { plain[#several(earlier.len(), "earlier period") lacked a figure for some limit. Page 2 marks the gaps.] }
  }
}

#let drift(room) = {
  section(none, [Drift from the baseline], aside: [A warning, never a verdict])
  let found = if periods != () { periods.last().drift }
  if found == none { plain[It was not compared.] } else {
    let titles(kept) = found.checks.filter(kept).map(each => lower(each.title)).join(", ")
    points(report.drift_warnings, room + 2, "other warning")
    let lines = (
      ([None was found in], titles(each => each.state == "none_found" and each.notes == ())),
      ([A limited check found none in], titles(each => each.state == "none_found" and each.notes != ())),
      (strong[Not compared], titles(each => each.state == "not_compared")),
    ).filter(line => line.last() != none)
    if lines != () { plain(lines.map(((lead, names)) => [#lead: #names.]).join(" ")) }
  }
  let earlier = periods.slice(0, calc.max(periods.len() - 1, 0)).filter(each => each.drift != none and each.drift.checks.any(check => check.state == "warning"))
  if earlier != () { plain[#several(earlier.len(), "earlier period") had a warning, most recently #earlier.last().label.] }
}

#let signed(room) = {
  section(none)[Signature]
  let reason = signature.at("reason", default: none)
  let stated = (if reason != none { "Reason: " + reason }, ..signature.conditions.map(each => "Condition: " + each)).filter(each => each != none).join(" · ")
  set par(leading: 0.45em)
  grid(
    columns: (150pt, 1fr), column-gutter: 10pt,
    [#text(size: 12pt, weight: "bold", fill: accent, sentence(signature.meaning)) \ #text(size: 9pt)[#clipped(signature.signer, 40), #moment(signature.time)]],
    text(size: 9.2pt)[
      This signature is not an approval. #if signature.review_date != none [Review by *#signature.review_date*.]
      #if stated != none [\ #clipped(stated, 120 * room) #if stated.clusters().len() > 120 * room [*In full: “overread verify”.*]]
    ],
  )
}

#let committee(room, rows) = {
  masthead
  the-baseline
  each-alarm(room)
  latest-figures(rows)
  not-assessed(room)
  drift(room)
  section(none)[Cautions]
  points(report.cautions, 20, "other caution")
  section(none)[What to do next]
  points(report.next_steps, room + 1, "other step")
  if alarms != () { plain[#text(fill: grey)[The site's stop rules:] #if report.stop_rules == none { absent[Not declared.] } else { clipped(report.stop_rules, 100 * room) }] }
  signed(room)
}

#let charts = {
  let shown = first(criteria, if alarms.len() > 18 { 28 } else { 18 })
  let head = {
    section(none, [Each limit, by period], aside: [#clipped(baseline.model, 50), baseline #report.run. The worst first])
    block(above: 0pt, below: 9pt, legend(report.method.smallest_group))
  }
  let foot = {
    let rest = criteria.slice(shown.len())
    let (raised, lacking) = (rest.filter(each => each.alarm != none).len(), report.not_assessed.filter(place => place >= shown.len()).len())
    plain[
      #if rest != () [
        *#several(rest.len(), "other limit") had no room for a chart.*
        #if raised > 0 [Of these, *#raised* #if raised == 1 [has] else [have] an alarm: page 1 names every alarm.] else [None of these has an alarm.]
        #if lacking > 0 [The latest period has no figure for #lacking of them.]
      ]
      #if most-periods < periods.len() [*Only the latest #most-periods of #periods.len() periods are drawn.*]
      Every figure and count of every period is in report.json, which is attached. Each chart has its own scale.
    ]
    section(none)[Method]
    plain(report.method.text)
    section(none)[How to verify this report]
    plain[
      A printed copy proves nothing. Get the signer's fingerprint by another route, and on any computer run
      #mono[overread verify FOLDER \-\-fingerprint FINGERPRINT]
    ]
    block(above: 5pt, small[Key: #mono(signature.fingerprint, size: 6.6pt) \ Audit log, at entry #grouped(signature.audit_log.length): #mono(signature.audit_log.head, size: 6.6pt)])
  }
  let tallest = 297mm - 34pt - 48pt
  context {
    let across = if shown.len() <= 3 { 1 } else if shown.len() <= 10 { 2 } else if shown.len() <= 18 { 3 } else { 4 }
    let rows = calc.max(calc.ceil(shown.len() / across), 1)
    let spare = tallest - 24pt - measure(head + foot, width: page-width).height
    let (width, height) = ((page-width - 12pt * (across - 1)) / across, calc.min(spare / rows - 5pt, 230pt))
    fitted(head + grid(columns: across, column-gutter: 12pt, row-gutter: 5pt, ..shown.map(each => trend-chart(each, periods, width, height))) + foot, tallest)
  }
}

#front-page(report.notice, context {
  let rooms = ((8, 14), (8, 10), (8, 6), (6, 3), (6, 0), (4, 0), (3, 0))
  let room = rooms.find(room => measure(committee(..room), width: page-width).height <= page-height)
  fitted(committee(..if room == none { (2, 0) } else { room }), page-height)
})
#page(footer: align(right, text(size: 8pt, fill: grey)[2 of 2]), {
  charts
  pdf.attach(
    "report.json", bytes(sys.inputs.attached),
    relationship: "source", mime-type: "application/json", description: "Every figure of every period",
  )
})
