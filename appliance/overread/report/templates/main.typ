// The main report: page 1, and at most four pages that say in full what it could only begin.
// `most` is how many entries a list may have. What is left out is in the appendix, or in report.json.
#import "summary.typ": *
#import "figures.typ": *
#import "period.typ": period-in-words

#let part(name, label) = [#heading(level: 2, outlined: false, text(size: 13pt, fill: accent, name))#label]
#let beyond(count, noun, where) = if count > 0 { block(above: 6pt, small[And #several(count, noun): #where.]) }

#let each-limit(most) = {
  part([Each limit], <each-limit>)
  if overview.limits == () [The plan set no limits, so nothing passes or fails. The figures are descriptive.] else {
    block(sticky: true, small[
      A limit is met when the whole 95% interval (in brackets, and drawn as a bar) is on its good side, and failed when all of it is on the
      shaded side. Otherwise it is undecided: the model may well meet it, and this run cannot tell.
    ])
    block(sticky: true, above: 7pt, below: 7pt, criteria-bar(100%))
    sheet(
      (1fr, 88pt, 56pt, 76pt, 54pt), ([Whether…], [Found], [Limit], percent-axis(66pt), [Result]), inset: 3pt,
      first(overview.limits, most).map(limit => {
        let criterion = report.criteria.at(limit.criterion)
        let each = find(criterion.metric, ..criterion.by)
        (
          [#clipped(limit.subject, 130) \ #text(size: 7.8pt, fill: grey)[#clipped(limit.measure, 110). #limit.why]],
          text(size: 8.6pt, limit.found), text(size: 8.6pt, limit.limit),
          if each != none { scaled(each, 66pt, (criterion,)) },
          [#badge(limit.result, words: outcomes.at(limit.result), size: 6pt)#if limit.unchecked [\ #text(size: 7.6pt, fill: tones.inconclusive)[unchecked]]],
        )
      }),
    )
    let rest = overview.limits.slice(calc.min(most, overview.limits.len()))
    let tally = outcomes.pairs().map(((result, name)) => (rest.filter(each => each.result == result).len(), name)).filter(pair => pair.first() > 0)
    beyond(rest.len(), "other limit", [#tally.map(((count, name)) => [#count #name]).join(", "). They are on page #page-of(<criteria>)])
  }
}

#let each-finding(most) = if drawable.len() > drawn-first.len() {
  let rest = drawable.slice(drawn-first.len())
  part([More of what would happen to 1,000 patients], <each-finding>)
  let shown = first(rest, 3 * calc.ceil(most / 8))
  for row in shown.chunks(3) { block(breakable: false, below: 14pt, pictures-in-a-row(row, tight: true)) }
  beyond(rest.len() - shown.len(), "other picture", [#some(rest.slice(shown.len()).map(each => each.title), 8). Their rates are on page #page-of(<accuracy>)])
}

#let continued(answer, shown, label, most, where) = if answer.details.len() > shown.len() {
  let rest = answer.details.slice(shown.len())
  part([#answer.question Continued], label)
  bullets(first(rest, most))
  beyond(rest.len() - most, "other point", where)
}

#let each-test(most) = {
  part([The tests], <each-test>)
  let results(probe) = report.criteria.filter(c => c.metric.starts-with(probe.id + ".")).map(c => c.result)
  let titles(found) = if found != () { found.map(each => clipped(each.title, 40)).join(", ") }
  let skipped = report.not_assessed.filter(each => each.planned)
  facts(
    ("In the verdict", titles(report.probes.filter(probe => results(probe) != ()))),
    ("Ran with no limit, so decide nothing", titles(report.probes.filter(probe => results(probe) == ()))),
    ("Could not run", if skipped != () [#titles(skipped). Page #page-of(<not-assessed>) says why.]),
    ("Left out of the plan", titles(report.not_assessed.filter(each => not each.planned))),
  )
}

#let audited(most) = {
  part([What was audited], <audited>)
  let given(id) = {
    let (name, words) = declared(id)
    (name, if type(words) == str { clipped(words, 60 + 10 * most) } else { words })
  }
  facts(
    ("Model", [#clipped(model.name, 120) (#clipped(runtime, 60)), page #page-of(<model>)]),
    ("Patients", [#several(cohort.images, case-noun) of #several(cohort.patients, "patient"), page #page-of(<cohort>)]),
    ("Study dates", period-in-words),
    ("Limits set", [#moment(report.started), #if report.fixed_in_advance [before the first request] else [*after the replies were known*], page #page-of(<plan>)]),
    ..("licence", "regulatory_status", "labelled_by", "training_overlap", "monitoring", "stop_rules").map(given),
  )
  block(above: 6pt, small[
    The last six are the site's own statements, which were not checked. The audit tests the model alone, on stored images. It says
    nothing of how clinicians work with it, or of patients' outcomes (page #page-of(<limits>)).
  ])
}

#let following(room, most) = {
  each-limit(most)
  each-finding(most)
  continued(overview.groups, groups-first(room), <each-group>, most, [the figures of each group are on page #page-of(<groups>)])
  continued(overview.next_steps, steps-first(room), <each-step>, most, [they are in report.json, which is attached])
  each-test(most)
  audited(most)
}

// Each of three page breaks can waste a block that is kept together, and four pages must hold it all.
#let tallest = 4 * (297mm - 114pt) - 3 * 220pt

#context {
  let room = room-on-page-1()
  page-1(room)
  if room == none { room = least-room }
  let most = (32, 16, 8).find(most => measure(following(room, most), width: page-width).height <= tallest)
  following(room, if most == none { 3 } else { most })
}
