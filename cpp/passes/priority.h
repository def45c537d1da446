// The order of passes within a stage: a higher priority goes first, and equal ones go by name. The default is 0.
#pragma once

namespace circleopt::priority {

// Stage kPrepare.
constexpr int kRefusal = 1000;      // an unsupported flag fails before any work
constexpr int kProfileData = 100;   // origins are numbered before anything changes
constexpr int kChangeOutputs = 30;  // while the tensors still have the user's names
constexpr int kInputShape = 21;     // a batch that is given is no longer dynamic
constexpr int kSingleBatch = 20;
constexpr int kNhwcInputs = 12;  // the TRANSPOSEs at the interface are there before the conversion cancels them
constexpr int kNhwcOutputs = 11;
constexpr int kNhwcConversion = 10;
constexpr int kStream = 5;  // on the inputs and outputs as the passes above leave them

// Stage kRecognize.
constexpr int kFuseGru = 10;
constexpr int kFuseLstm = 9;
constexpr int kFuseRecurrent = 8;  // who names one of the two above gets its operator

// Stage kUnroll.
constexpr int kTensorLists = 10;  // a loop is unrolled once its lists are tensors

// Stage kSimplify.
constexpr int kDeadCode = 200;         // a dead consumer would stand in the way of other passes
constexpr int kFoldOneOperator = 101;  // it expands what the general folding declines
constexpr int kFoldConstants = 100;    // there is no use in rewriting what is about to become a constant
constexpr int kRemoveNoOp = 10;
constexpr int kMergeLayout = 5;
constexpr int kArithmeticIdentity = 1;
constexpr int kNewLayer = -1;         // a layer that is there already absorbs a scale or a shift for less
constexpr int kForwardLayout = -10;   // an operator that can be fused where it stands need not be passed
constexpr int kMergeConstants = -10;  // other passes make constants

}  // namespace circleopt::priority
