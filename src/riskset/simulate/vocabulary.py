"""The codes that simulated records use."""

from typing import NamedTuple


class Code(NamedTuple):
    source: str
    system: str
    code: str
    description: str


def _condition(code: str, description: str) -> Code:
    return Code("condition", "ICD10", code, description)


def _drug(code: str, description: str) -> Code:
    return Code("medication", "RxNorm", code, description)


def _measurement(code: str, description: str) -> Code:
    return Code("measurement", "LOINC", code, description)


def _procedure(code: str, description: str) -> Code:
    return Code("procedure", "local", code, description)


CLINIC_VISIT = Code("visit", "local", "CLINIC", "Clinic visit")
ADMISSION = Code("visit", "local", "ADMISSION", "Hospital admission")

HYPERTENSION = _condition("I10", "Essential hypertension")
HEART_FAILURE = _condition("I50.9", "Heart failure")
DIABETES = _condition("E11.9", "Type 2 diabetes")
ATRIAL_FIBRILLATION = _condition("I48.91", "Atrial fibrillation")
SMOKING = _condition("Z72.0", "Tobacco use")
INFARCTION = _condition("I21.9", "Acute myocardial infarction")
STROKE = _condition("I63.9", "Cerebral infarction")
BLEED = _condition("K92.2", "Gastrointestinal haemorrhage")
BREATHLESSNESS = _condition("R06.0", "Dyspnoea")
KIDNEY_STAGES = {  # By the eGFR below which each begins.
    60: _condition("N18.30", "Chronic kidney disease, stage 3"),
    30: _condition("N18.4", "Chronic kidney disease, stage 4"),
    15: _condition("N18.5", "Chronic kidney disease, stage 5"),
}
UNRELATED = (
    _condition("M54.5", "Low back pain"),
    _condition("J06.9", "Upper respiratory infection"),
    _condition("K21.9", "Gastro-oesophageal reflux"),
    _condition("M17.9", "Osteoarthritis of the knee"),
    _condition("F32.9", "Depressive episode"),
    _condition("E03.9", "Hypothyroidism"),
    _condition("L30.9", "Dermatitis"),
    _condition("H26.9", "Cataract"),
)

LISINOPRIL = _drug("29046", "Lisinopril")
AMLODIPINE = _drug("17767", "Amlodipine")
METFORMIN = _drug("6809", "Metformin")
WARFARIN = _drug("11289", "Warfarin")
FUROSEMIDE = _drug("4603", "Furosemide")
METFORMIN_STOPPED = Code("medication", "local", "STOP-METFORMIN", "Metformin stopped")

SYSTOLIC = _measurement("8480-6", "Systolic blood pressure")
BMI = _measurement("39156-5", "Body mass index")
EGFR = _measurement("33914-3", "Estimated glomerular filtration rate")
HBA1C = _measurement("4548-4", "Haemoglobin A1c")
CHOLESTEROL = _measurement("2093-3", "Total cholesterol")

ECHOCARDIOGRAM = _procedure("ECHO", "Echocardiogram")
INTENSIVE_CARE = _procedure("ICU", "Intensive care admission")
VENTILATION = _procedure("VENTILATION", "Mechanical ventilation")
DIALYSIS = _procedure("DIALYSIS", "Dialysis")
