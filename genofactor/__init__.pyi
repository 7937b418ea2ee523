# The public names. Type checkers read this file, and so does __init__.py, to load each name on first use.
from genofactor.errors import InputError as InputError
from genofactor.factors.check import check_factor as check_factor
from genofactor.factors.graph import FactorGraph as FactorGraph
from genofactor.factors.transitions import Jump as Jump
from genofactor.factors.transitions import haldane as haldane
from genofactor.inference.chain.posterior import chain as chain
from genofactor.inference.convex.proximal import ProximalSubgradient as ProximalSubgradient
from genofactor.inference.infer import infer as infer
from genofactor.inference.posterior import Posterior as Posterior
from genofactor.io.pair import read_pair as read_pair
from genofactor.io.pgmpy import from_pgmpy as from_pgmpy
from genofactor.io.pgmpy import read_bif as read_bif
from genofactor.io.pgmpy import to_pgmpy as to_pgmpy
from genofactor.io.uai import read_uai as read_uai
from genofactor.io.uai import write_uai as write_uai
from genofactor.models.crf import CRF as CRF
from genofactor.models.loh.allelic.model import AllelicLOH as AllelicLOH
from genofactor.models.loh.crp import CRP as CRP
from genofactor.models.loh.default import call_loh as call_loh
from genofactor.models.loh.fitted import FittedCRP as FittedCRP
from genofactor.models.overlap.model import OverlapModel as OverlapModel
from genofactor.models.svm.classifier import FusedSVM as FusedSVM
from genofactor.models.svm.cv import FusedSVMCV as FusedSVMCV
from genofactor.pair import Pair as Pair

__version__: str
