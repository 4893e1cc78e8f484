// How counts, figures and limits are written.

#let grouped(count) = {
  let digits = str(count).clusters().rev().chunks(3)
  digits.map(part => part.rev().join()).rev().join(",")
}
#let several(count, noun) = grouped(count) + " " + noun + if count != 1 { "s" }

// A tie goes to the even digit, as it does in the commands.
#let fixed(value, digits, signed: false) = {
  let exact = decimal(calc.abs(value)) * calc.pow(10, digits)
  let units = int(calc.round(exact))
  if calc.fract(exact) == decimal("0.5") and calc.odd(units) { units -= 1 }
  let shown = "0" * calc.max(digits + 1 - str(units).len(), 0) + str(units)
  let sign = if units == 0 { "" } else if value < 0 { "−" } else if signed { "+" } else { "" }
  sign + if digits == 0 { shown } else { shown.slice(0, -digits) + "." + shown.slice(-digits) }
}
#let in-percent(unit) = unit in ("rate", "difference")
#let bare(value, unit, rounded: false, signed: false) = {
  if in-percent(unit) { fixed(value * 100, if rounded { 0 } else { 1 }, signed: signed) } else {
    fixed(value, if unit != "per_100" { 2 } else if rounded { 0 } else { 1 }, signed: signed)
  }
}
#let number(value, unit, rounded: false) = {
  if value == none { "–" } else { bare(value, unit, rounded: rounded) + if in-percent(unit) { "%" } }
}
// As the site wrote it, with no digit added or lost.
#let stated(value, unit) = {
  if in-percent(unit) { str(calc.round(value * 100, digits: 6)) + "%" } else { str(value) }
}
#let limit-words(criterion) = {
  let (side, limit) = if "min" in criterion { ("≥", criterion.min) } else { ("≤", criterion.max) }
  side + "\u{a0}" + stated(limit, criterion.unit)
}
#let limit-of(criterion) = criterion.at("min", default: criterion.at("max", default: none))
#let has-value(each) = each != none and each.value != none
