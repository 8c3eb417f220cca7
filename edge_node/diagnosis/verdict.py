"""The state of one window, from its indicators, the model's answer and the point's baseline."""

from typing import NamedTuple

from edge_node.diagnosis.baseline import Baseline
from edge_node.diagnosis.intake import Stretch
from edge_node.diagnosis.machines import Alarms, Facts
from edge_node.diagnosis.model import Diagnosis
from edge_node.diagnosis.screening import QUIET_G, STOPPED_HZ, blindness, is_still, is_under
from edge_node.signal.indicators import VELOCITY_BAND_HZ, Indicators, Measurement
from edge_node.store.cases import Finding
from edge_node.store.status import State


class Verdict(NamedTuple):
    state: State
    label: str | None = None
    confidence: float | None = None
    reason: str | None = None
    findings: tuple[Finding, ...] = ()


def screen(facts: Facts, stretch: Stretch, measured: Measurement) -> Verdict | None:
    """The verdict, if the window is not worth diagnosing."""
    if defect := stretch.defect or measured.defect:
        return Verdict("sensor_fault", reason=defect)
    levels, reported_hz = measured.indicators, stretch.reported_hz
    still = is_still(stretch.raw, stretch.rate_hz, levels, facts.stopped_below_g)
    # A PLC may publish only on change, so a speed's age says nothing. Only vibration can contradict it.
    if _reported_stopped(stretch):
        return Verdict("stopped") if still or is_under(levels, QUIET_G) else None
    if not still or blindness(stretch.rate_hz, stretch.shaft_hz):
        return None
    if reported_hz is None:
        return Verdict("stopped")
    reason = f"the reported speed is {60 * reported_hz:.0f} rpm, but the sensor feels no machine"
    # A slow shaft may really be that smooth.
    return Verdict("sensor_fault" if reported_hz >= VELOCITY_BAND_HZ[0] else "unknown", reason=reason)


def judge(
    facts: Facts,
    alarms: Alarms,
    baseline: Baseline,
    stretch: Stretch,
    measured: Measurement,
    diagnosis: Diagnosis | None,
) -> Verdict:
    """The verdict on a window that `screen` let through."""
    levels, point, findings = measured.indicators, facts.point, []
    if diagnosis and diagnosis.state == "sensor_fault":
        return Verdict("sensor_fault", reason="the model cannot use the signal")
    if diagnosis and diagnosis.state == "fault":
        text = f"the model finds {diagnosis.label}"
        sure = diagnosis.confidence, alarms.least_confidence
        findings.append(Finding(point, "model", diagnosis.label, text, *sure))
    for zone, limit in zip("DC", reversed(facts.zone_limits or ()), strict=False):
        if levels.velocity_mm_s > limit:
            text = f"velocity {levels.velocity_mm_s:.3g} mm/s is past {limit:g}, where zone {zone} starts"
            findings.append(Finding(point, "iso_zone", zone, text, levels.velocity_mm_s, limit))
    if usual := baseline.usual(stretch.shaft_hz):
        for name, value, level, limit in zip(Indicators._fields, levels, *usual, strict=True):
            if value > limit:
                text = f"{name} is {value:.3g}, against a baseline of {level:.3g}"
                findings.append(Finding(point, "baseline", name, text, value, limit))
    if findings and findings[0].check == "model":
        return Verdict("fault", findings[0].name, findings[0].value, findings[0].text, tuple(findings))
    if findings:
        return Verdict("fault", None, None, findings[0].text, tuple(findings))
    if _reported_stopped(stretch):
        return Verdict("unknown", reason="the reported speed is 0, but the machine vibrates")
    if blind := blindness(stretch.rate_hz, stretch.shaft_hz):
        return Verdict("unknown", reason=blind)
    if measured.clipped:
        return Verdict("unknown", reason="the signal is clipped")
    if diagnosis and diagnosis.state == "unknown":
        return Verdict("unknown", reason="the signal is unlike any that the model knows")
    if not (diagnosis or usual or (facts.zone_limits and levels.velocity_mm_s >= 0)):
        return Verdict("unknown", reason="no check can run until the baseline is learnt")
    return Verdict("ok", diagnosis.label, diagnosis.confidence) if diagnosis else Verdict("ok")


def _reported_stopped(stretch: Stretch) -> bool:
    return stretch.reported_hz is not None and stretch.reported_hz < STOPPED_HZ
