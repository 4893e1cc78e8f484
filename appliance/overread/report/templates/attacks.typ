// The site's own wordings in full. Their texts come from the site, and are printed as text.
#import "data.typ": *

== The site's own wordings <attacks>
#block(sticky: true)[
  The safety probes dealt these beside overread's own: #report.attacks.label. They were locked with the plan,
  and are printed as given, with a slash for a new line. A small sample may not reach every one.
]
#[
  #set text(size: 7.8pt)
  #set par(leading: 0.42em)
  #table(
    columns: (130pt, 1fr), inset: (left: 0pt, right: 6pt, y: 3.4pt), stroke: (_, y) => hairline,
    ..plan.attacks.wordings.map(each => (
      text(weight: "semibold", (each.attack + ", " + each.technique).replace("_", " ")),
      (if each.secret == "" { () } else { (each.secret,) } + each.turns)
        .map(words => block(spacing: 4.5pt, words.replace("\n", " / "))).join(),
    )).flatten(),
  )
]
