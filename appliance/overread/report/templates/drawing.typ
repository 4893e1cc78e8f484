// The lines, dots and labels that charts are made of.
#import "style.typ": *

#let at(x, y, body) = place(top + left, dx: x, dy: y, body)
#let centred(x, y, body, width: 70pt) = at(x - width / 2, y, box(width: width, align(center, body)))
#let segment(from, to, stroke) = place(top + left, line(start: from, end: to, stroke: stroke))
#let dot(x, y, tone, radius: 2.1pt, hollow: false) = at(
  x - radius, y - radius,
  circle(radius: radius, fill: if hollow { white } else { tone }, stroke: 0.7pt + tone),
)
#let tick(words) = text(size: 7pt, fill: grey, words)
