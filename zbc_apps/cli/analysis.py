from zbc_apps.cli.listing import fairness as fairness
from zbc_apps.cli.listing import stats as stats
