// The passes that the pipeline and the targets run as steps of their own.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

extern const RegisterPass kEliminateDeadSubgraph;
extern const RegisterPass kFuseDilatedConv;
extern const RegisterPass kFuseGru;
extern const RegisterPass kFuseLstm;
extern const RegisterPass kFuseRecurrent;
extern const RegisterPass kFuseTimeDistributed;
extern const RegisterPass kLowerTensorList;
extern const RegisterPass kRemoveUnreadVariables;
extern const RegisterPass kUnrollWhile;

}  // namespace circleopt
