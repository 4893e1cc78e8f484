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

#let step(each) = {
  if each.prompt != none { block(spacing: 5pt)[#text(fill: grey)[Asked:] #each.prompt] }
  block(above: 5pt, below: 8pt, width: 100%, fill: wash, inset: 4pt)[
    #text(fill: grey)[#each.heading:] #if each.reply == "" { absent[empty] } else { strong(each.reply) }
    #for ruling in each.rulings [\ #small[The judge, on #ruling]]
  ]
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
      block(above: 6pt, breakable: conversation.steps.map(each => each.reply.len() + (each.prompt + "").len() + 150).sum(default: 0) > 2500, grid(
        columns: (160pt, 1fr), column-gutter: 12pt,
        if conversation.image == none { absent(conversation.caption) } else {
          stack(spacing: 4pt, image(bytes(conversation.image), format: "svg", width: 160pt, height: 160pt, fit: "contain"), small(conversation.caption))
        },
        conversation.steps.map(step).join(),
      ))
    }
  }
}
