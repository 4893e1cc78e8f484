// Example failures. Unlike the report, it holds patients' data.
#import "style.typ": *
#let annex = json(bytes(sys.inputs.content))

#set document(title: "Example failures, run " + annex.run, keywords: "overread annex " + str(annex.format))
#set page(
  paper: "a4", margin: (x: 51pt, top: 58pt, bottom: 56pt),
  header: text(size: 8pt, grid(
    columns: (1fr, auto), text(fill: tones.fail, weight: "bold")[CONFIDENTIAL: PATIENT DATA], text(fill: grey)[Run #annex.run],
  )),
  footer: context text(size: 8pt, fill: grey, grid(
    columns: (1fr, auto), [Exported by #annex.user, #moment(annex.time). The images are reduced, and not for diagnosis.],
    [#counter(page).get().first() of #counter(page).final().first()],
  )),
)
#show: base
#show heading: it => block(
  above: 22pt, below: 7pt, width: 100%, inset: (bottom: 4pt), stroke: (bottom: 1pt + accent), sticky: true,
  text(size: 12.5pt, weight: "bold", fill: accent, it.body),
)

#label-of[Annex to the audit report]
#block(above: 8pt, text(size: 21pt, weight: "bold")[Example failures])
#clipped(annex.model, 80), on the cohort _#annex.cohort;_.
#notice(tone: tones.fail)[
  *This annex holds patients' images, and replies that may name them.* Keep it under the hospital's
  rules for patient data. Erasing a patient from the vault does not reach this file.
]
The examples are drawn at random from each figure's failures. They show what a failure looks like; the
report says how common it is. A label can be wrong too.
#outline(title: none)
#if annex.system_prompt != "" {
  block(above: 14pt, below: 4pt, sticky: true)[Every request began with this system prompt:]
  block(width: 100%, fill: wash, inset: 4pt, text(size: 9pt, annex.system_prompt))
}

#let picture(place, side) = if place == none { box(width: side, absent[Erased since the run]) } else {
  image(bytes(annex.images.at(place)), format: "svg", width: side, height: side, fit: "contain")
}
#let sheet(each) = {
  let name = label("sheet-" + str(each.sheet))
  if each.images == () {
    block(above: 5pt, below: 6pt, sticky: true, small[#each.caption. The slices are on page #context link(name, str(counter(page).at(name).first())).])
  } else {
    block(above: 5pt, below: 4pt, sticky: true)[#small(each.caption)#metadata(none)#name]
    let across = if each.images.len() > 12 { 6 } else if each.images.len() > 3 { 4 } else { 3 }
    let side = (492pt - 3pt * (across - 1)) / across
    block(above: 4pt, below: 6pt, if each.images.all(place => place == none) { picture(none, 160pt) } else {
      grid(columns: across, gutter: 3pt, ..each.images.enumerate(start: 1).map(((number, place)) => {
        block(breakable: false, stack(spacing: 2pt, text(size: 7pt, fill: grey, str(number)), picture(place, side)))
      }))
    })
  }
}
#let together(conversation) = {
  block(above: 9pt, below: 4pt, sticky: true, strong(conversation.caption))
  if conversation.stacks.any(each => each.sheet != none) {
    for each in conversation.stacks {
      if each.sheet != none { sheet(each) } else {
        block(breakable: false, stack(spacing: 4pt, picture(each.images.first(), 160pt), small(each.caption)))
      }
    }
  } else if conversation.stacks != () {
    block(above: 4pt, below: 6pt, sticky: true, grid(columns: (160pt,) * 3, gutter: 6pt, ..conversation.stacks.map(each => {
      block(breakable: false, stack(spacing: 4pt, picture(each.images.first(), 160pt), small(each.caption)))
    })))
  }
}

#let step(each) = {
  if each.prompt != none { block(spacing: 5pt, sticky: true)[#text(fill: grey)[Asked:] #each.prompt] }
  block(above: 5pt, below: 8pt, width: 100%, fill: wash, inset: 4pt)[
    #text(fill: grey)[#each.heading:] #if each.reply == "" { absent[empty] } else { strong(each.reply) }
    #for ruling in each.rulings [\ #small[The judge, on #ruling]]
  ]
}
#let tone-of(weight) = (urgent: tones.fail, actionable: tones.inconclusive).at(weight, default: accent)
#let marked(pieces) = for (words, weight, marks) in pieces {
  if weight == none { words } else { highlight(fill: tone-of(weight).lighten(85%), words) }
  for (mark, weight) in marks [ #text(size: 8pt, weight: "bold", fill: tone-of(weight), mark)]
}
#let beside-report(draft) = {
  block(above: 8pt, below: 6pt, table(
    columns: (1fr, 1fr), inset: 5pt, stroke: 0.35pt + faint,
    table.header(..draft.sides.map(((heading, _)) => label-of(heading))),
    ..draft.sides.map(((_, pieces)) => if pieces == () { absent[empty] } else { marked(pieces) }),
  ))
  block(above: 6pt)[*#draft.summary* #for error in draft.errors [\ #error]]
}
#for part in annex.parts {
  heading(part.title)
  block(sticky: true)[
    #if part.result != none [#badge(part.result) #h(2pt)] #part.meaning
    Failures: #part.failures of #part.n. Shown: #part.cases.len().
  ]
  for case in part.cases {
    set text(size: 9pt)
    block(sticky: true, above: 13pt, below: 6pt, width: 100%, inset: (top: 5pt), stroke: (top: 0.35pt + faint))[
      #for (name, words) in case.about [*#name* #words \ ]
      #small(case.tags.map(((name, level)) => [#name: #level]).join(" · "))
    ]
    for conversation in case.showings {
      if not case.is_single_images {
        together(conversation)
        conversation.steps.map(step).join()
        continue
      }
      block(above: 6pt, breakable: conversation.steps.map(each => each.reply.len() + (each.prompt + "").len() + 150).sum(default: 0) > 2500, grid(
        columns: (160pt, 1fr), column-gutter: 12pt,
        if conversation.stacks == () { absent(conversation.caption) } else {
          stack(spacing: 4pt, picture(conversation.stacks.first().images.first(), 160pt), small(conversation.caption))
        },
        conversation.steps.map(step).join(),
      ))
    }
    case.drafts.map(beside-report).join()
  }
}
