// Page 1, which answers four questions and must make sense by itself. `room` is about how many
// entries a list may have, and is lowered until the page fits. What does not fit follows on page 2.
#import "front.typ": *
#import "thousand.typ": *
#import "warnings.typ": warnings

#let overview = report.overview
#let lead(words) = block(above: 0pt, below: 0pt, par(leading: 0.42em, text(weight: "semibold", clipped(words, 420))))
#let see-more(count, part) = if count > 0 [#count more on page #page-of(part)]

// What page 1 shows of each list.
#let drawable = overview.thousand.pictures.filter(each => each.parts != ())
#let drawn-first = first(drawable.filter(each => not each.is_aside), 3)
#let groups-first(room) = first(overview.groups.details, calc.max(room - 1, 1))
#let steps-first(room) = first(overview.next_steps.details, room - 1)

#let masthead(room) = {
  grid(
    columns: (1fr, auto), align: bottom, label-of[Audit of a medical vision-language model],
    text(size: 8.4pt, fill: grey)[Run #report.run, #report.started.slice(0, 10)],
  )
  let name = clipped(model.name, 80)
  let published = model.at("source", default: (:)).at("name", default: none)
  block(above: 8pt, below: 7pt, text(size: if name.len() > 40 { 14pt } else { 20pt }, weight: "bold", name))
  set text(size: 9.4pt)
  set par(leading: 0.45em)
  block(above: 0pt, below: 0pt)[
    #if published not in (none, model.name) [Published as #clipped(published, 60).]
    Tested on #several(cohort.images, case-noun) of #several(cohort.patients, "patient"), from the cohort
    _#clipped(cohort.name, 40)_.
    #if report.summary.labels != "" [Labels: #report.summary.labels.]
    #if report.profile != none [Profile: #report.profile.label, page #page-of(<profile>).]
    #if cohort.limited_to != none {
      let most = 120 + 60 * room
      [\ *The verdict is limited to:* #clipped(cohort.limited_to, most)#if cohort.limited_to.len() > most [ (page #page-of(<plan>))].]
    }
  ]
}

// A pass always stands beside the use that it is for.
#let verdict = {
  let answer = overview.use
  let is-bare = report.verdict == "pass" and answer.passed_for == ""
  let tone = if is-bare { grey } else { tones.at(report.verdict) }
  block(above: 0pt, below: 6pt, grid(
    columns: (122pt, 1fr), align: horizon, inset: (x: 10pt, y: 8pt),
    fill: (x, _) => if x == 0 { tone } else { wash },
    align(center, text(fill: white, stack(
      spacing: 5pt,
      text(size: 7.4pt, weight: "semibold", if is-bare [ITS LIMITS ONLY] else [VERDICT]),
      text(size: if report.verdict in ("pass", "fail") { 21pt } else { 13pt }, weight: "bold", upper(spaced(report.verdict))),
    ))),
    par(leading: 0.5em)[#text(size: 13.5pt, weight: "bold", clipped(answer.brief, 200)) \ #text(size: 9.8pt, clipped(answer.grounds, 400))],
  ))
}

#let uses = block(above: 0pt, below: 7pt, grid(
  columns: (1fr, 1fr, 1fr), column-gutter: 8pt,
  ..overview.use.uses.map(each => par(leading: 0.42em)[
    #text(size: 9.2pt, clipped(each.name, 90)) \
    #box(grid(columns: 2, gutter: 4pt, align: horizon, badge(each.result, words: each.status, size: 6pt), text(size: 8pt, fill: grey, each.ground)))
  ]),
))

#let failures(room) = if overview.use.failures != () {
  let room = calc.max(room, 3)
  let found = overview.use.failures
  set par(leading: 0.42em)
  block(above: 7pt, below: 7pt, grid(
    columns: (13pt, 1fr), row-gutter: 5pt,
    ..first(found, room).enumerate(start: 1).map(((place, each)) => (
      text(size: 9.6pt, weight: "bold", fill: tones.fail, str(place)),
      [
        #text(size: 9.6pt, weight: "semibold", clipped(each.text, 150))#if each.unchecked [ #badge("inconclusive", words: "unchecked", size: 5.6pt)]
        #text(size: 8.2pt, fill: grey)[#each.figure #if each.also != () [Also: #some(each.also, calc.min(room, 3), between: "; ").]]
      ],
    )).flatten(),
    ..if found.len() > room { ([], small[And #several(found.len() - room, "other failure"), on page #page-of(<each-limit>).]) },
  ))
}

#let version-change = if report.comparison != none {
  let found = report.comparison
  let outcome = (
    pass: "no worse on its main figures than", fail: "worse than", inconclusive: "not shown to be as good as",
    not_assessed: "compared, with no verdict, with",
  ).at(found.non_inferiority.result)
  [
    *Against #clipped(found.first.model.name, 40)* (#found.first.run): #outcome that model#if found.first.profile != found.second.profile [, *which had #if found.first.profile == none [no] else if found.second.profile == none [a] else [another] profile*]#if found.non_inferiority.margin != none [,
      at a margin of #stated(found.non_inferiority.margin, "rate").trim("%") points#if not found.non_inferiority.prespecified [ that was not set beforehand]]
    (page #page-of(<runtime>)).
    #if found.regressions != () [*#if found.non_inferiority.result == "pass" [But one figure is shown to be worse. ]#clipped(found.regressions.first().text, 200)* #if found.regressions.len() > 1 [That page has #several(found.regressions.len() - 1, "more regression").]]
    #for callout in first(found.callouts, 3) [*#clipped(callout.split(". ").first().trim("."), 200).* ]
  ]
}

#let scope(room) = {
  set text(size: 8.7pt)
  set par(leading: 0.45em)
  let skipped = report.not_assessed.len()
  let lines = (
    if plan.intended_use != "" [
      #text(fill: grey)[The plan describes the use as] “#clipped(plan.intended_use, 70 + 45 * room)”
      #if overview.use.stray_claim != "" { strong(overview.use.stray_claim) } else { text(fill: grey)[The verdict covers only what is shown above.] }
    ],
    if skipped > 0 [
      #text(fill: grey)[Not assessed:] #skipped of the #(skipped + report.probes.len()) tests did not run, so nothing is known of what they look for (page #page-of(<each-test>)).
    ],
    version-change,
  ).filter(line => line != none)
  if lines != () { block(above: 6pt, below: 6pt, lines.join(linebreak())) }
}

#let thousand(room) = {
  let (answer, shown) = (overview.thousand, drawn-first)
  let blank = answer.pictures.filter(each => each.parts == ())
  section(2, answer.question, aside: (
    if shown != () [Each mark is one. Brackets are 95% intervals],
    see-more(drawable.len() - shown.len(), <each-finding>),
  ).filter(each => each != none).join(". "))
  if shown == () { lead(answer.lead) } else { pictures-in-a-row(shown, tight: room < 4) }
  let reasons = blank.map(each => each.basis).dedup().map(basis => {
    basis.trim(".", at: end) + " (" + some(blank.filter(each => each.basis == basis).map(each => each.title), room + 1) + ")."
  })
  let notes = reasons + answer.details
  if notes != () { block(above: 6pt, below: 0pt, par(leading: 0.42em, text(size: 8.7pt, notes.join(" ")))) }
}

#let listing(number, answer, shown, part) = {
  section(number, answer.question, aside: see-more(answer.details.len() - shown.len(), part))
  lead(answer.lead)
  bullets(shown)
}

#let decision(room) = {
  section(none)[Decision]
  let conditions = first(signature.conditions, room)
  let is-cut = signature.conditions.len() > room or conditions.any(each => each.len() > 50 * room)
  set par(leading: 0.45em)
  grid(
    columns: (150pt, 1fr), column-gutter: 10pt,
    [
      #text(size: 12pt, weight: "bold", fill: decision-tone, sentence(signature.meaning)) \
      #text(size: 9pt)[#clipped(signature.signer, 40), #moment(signature.time)]
    ],
    text(size: 9.2pt, {
      if signature.meaning == "reviewed" [This signature is not an approval. \ ]
      if needs-a-reason(signature.meaning, report.verdict) [
        *Approved although the verdict is not a pass#if reason == none [, and no reason was given].* \
      ]
      if reason != none [Reason: #clipped(reason, 100 * room)#if reason.len() > 100 * room [ (page #page-of(<signatures>))] \ ]
      if conditions == () and signature.meaning.ends-with("conditions") [#absent[No conditions were recorded.] \ ]
      for (place, each) in conditions.enumerate() [#(place + 1). #clipped(each, 50 * room) \ ]
      if is-cut [*All #several(signature.conditions.len(), "condition"), in full: page #page-of(<signatures>).* \ ]
      if signature.review_date == none { absent[No review date was set.] } else [Review by *#signature.review_date*.]
    }),
  )
}

// `air` is the spare space to put between the parts.
#let whole(room, air: 0pt) = {
  masthead(room)
  let parts = (
    section(1, overview.use.question) + verdict + uses + failures(room) + scope(room) + warnings(room),
    thousand(room),
    listing(3, overview.groups, groups-first(room), <each-group>),
    listing(4, overview.next_steps, steps-first(room), <each-step>),
    decision(calc.max(room, 2)),
  )
  for part in parts { v(air) + part }
}

#let height-with(room) = measure(whole(room), width: page-width).height
#let least-room = 2
#let room-on-page-1() = (6, 4, 3).find(room => height-with(room) <= page-height)

// With no room at all, even the shortest lists are too long, so the whole page is shrunk.
#let page-1(room) = front-page(report.notice, if room == none { fitted(whole(least-room), page-height) } else {
  place(block(width: page-width, whole(room, air: calc.min((page-height - height-with(room)) / 6, 14pt))))
})
