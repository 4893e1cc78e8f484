// The plan's thresholds, and each finding's ROC curve.
#import "figures.typ": *

#let thresholds = report.thresholds
#let curves = report.roc

#let threshold-table = if thresholds != () {
  let half(each) = if each == none { text(fill: grey)[–] } else [#count(each.patients) (#count(each.with_finding))]
  heading(level: 3)[The thresholds at which these figures were read]
  block(sticky: true, small[
    A study counts as flagged where the model's probability of yes is at least the threshold.
    *The figures hold only if the model is deployed at that threshold.* It governs accuracy, the groups of patients and the image
    swap. Every other figure, such as the accuracy with no image, is of the model's own answers.
    #if thresholds.any(each => each.target != none) [
      One with a target was picked on about half of the patients, who were drawn by the plan's seed alone, and is judged only on the others.
    ]
  ])
  sheet(
    (1fr, 74pt, 110pt, 100pt, 100pt),
    ([Finding], [Threshold], [Chosen], [Picked on: patients (with the finding)], [Judged on: patients (with the finding)]),
    thresholds.map(each => (
      sentence(each.finding), if each.why_not == none { strong(each.text) } else { absent[none] },
      if each.target == none [Set in the plan] else [For a sensitivity of #stated(each.target, "rate")],
      half(each.picked_on), if each.target == none [All] else { half(each.judged_on) },
    )),
  )
  for why in thresholds.map(each => each.why_not).dedup().filter(why => why != none) {
    block(above: 5pt, small[No threshold can be used for #thresholds.filter(each => each.why_not == why).map(each => each.finding).join(", "): #why.])
  }
}

#let roc-chart(curve, side: 112pt) = block(breakable: false, {
  let area = find("roc.auroc", finding: curve.finding)
  let spot(sensitivity, specificity) = (side * (1 - specificity), side * (1 - sensitivity))
  text(size: 9pt, weight: "semibold", sentence(curve.finding))
  linebreak()
  text(size: 8.4pt)[AUROC #estimate-of(area)]
  pad(left: 33pt, bottom: 24pt, box(width: side, height: side, fill: wash, {
    for level in (0, 50, 100) {
      at(-24pt, side * (1 - level / 100) - 2.4pt, box(width: 21pt, align(right, tick[#level%])))
      centred(side * level / 100, side + 4pt, tick[#level%])
    }
    centred(side / 2, side + 14pt, text(size: 7.6pt)[False alarms], width: side)
    at(-32pt, 0pt, rotate(-90deg, reflow: true, box(width: side, align(center, text(size: 7.6pt)[Sensitivity]))))
    segment(spot(0, 1), spot(1, 0), (thickness: 0.6pt, paint: grey, dash: "dashed"))
    for (from, to) in curve.points.map(each => spot(each.sensitivity, each.specificity)).windows(2) {
      segment(from, to, (thickness: 1.2pt, paint: accent, cap: "round"))
    }
    let (caught, cleared) = ("sensitivity", "specificity").map(id => find("factuality." + id, finding: curve.finding))
    if has-value(caught) and has-value(cleared) {
      let (x, y) = spot(caught.value, cleared.value)
      segment(spot(caught.low, cleared.value), spot(caught.high, cleared.value), 0.6pt + ink)
      segment(spot(caught.value, cleared.low), spot(caught.value, cleared.high), 0.6pt + ink)
      dot(x, y, ink)
    }
  }))
})

#let roc-part = probe-section("roc", references: ("roc.auroc": 0.5), body: if curves != () {
  block(above: 10pt, below: 6pt, grid(columns: (1fr, 1fr, 1fr), row-gutter: 10pt, ..curves.map(roc-chart)))
  let areas = curves.map(curve => find("roc.auroc", finding: curve.finding))
  small[
    The dashed line is guessing. A dot, with its 95% intervals, is the sensitivity and specificity given above:
    #if thresholds == () [those of the model's own answers.] else [at the finding's threshold if it has one, on the patients who were judged, so it may lie off the curve.]
    To protect small groups, a curve has only points that are #report.method.smallest_group or more patients apart, and a rare finding has none. The AUROC uses every point.
    #if curves.any(curve => curve.has_unanswered) [A curve that stops short of a corner has studies that the model did not answer.]
    #if areas.any(is-corrected) [The curves are from before the grades that corrected the figures.]
  ]
})
